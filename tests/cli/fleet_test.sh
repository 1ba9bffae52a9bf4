#!/usr/bin/env bash
# rdmapin fleet, on reports as launchers deliver them.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# report HOST RANK [MEMLOCK] [THP]: one line, long enough for launchers to cut it.
report() {
  printf '{"schema":1,"ok":true,"host":"%s","pid":7,"rank":%s,"usage":{"free":%s},' "$1" "$2" "$2"
  printf '"findings":[{"cause":"memlock-limit","severity":"info","message":"a: {b} \\"c\\" %05000d",' 0
  printf '"remedy":"d"}],"facts":{"memlock.limit":%s,"thp":"%s"}}\n' "${3:-65536}" "${4:-madvise}"
}

three() {
  report n1 0
  report n2 1 4096
  report n3 2
}

expect_only_n2_differs() {
  expect_exit 1 "$RDMAPIN" fleet --json "$@"
  expect_json '.reports == 3 and .lost == 0 and (.differences | length == 1) and
    (.differences[0] | .setting == "memlock.limit" and .values[0].hosts == ["n1", "n3"] and
      .values[1].hosts == ["n2"] and .values[1].value == 4096)'
}

# interleave LENGTH FORMAT: cuts each line, and prints all first pieces, then all second ones...
interleave() {
  awk -v size="$1" -v format="$2" '{ line[NR] = $0 "\n" } END {
    for (at = 1; at < 9000; at += size) for (n = 1; n <= NR; n++) {
      piece = substr(line[n], at, size)
      if (format ~ /\n$/) sub(/\n$/, "", piece)
      if (piece == "") continue
      if (format == "") printf "%s", piece; else printf format, n - 1, piece
    } }'
}

test_equal_hosts_are_one_folded_group() {
  for host in node08.ib node09.ib node10.ib node12.ib gpu9 gpu10 login; do
    report "$host" "$RANDOM"
  done >"$scratch/in"
  expect_exit 0 "$RDMAPIN" fleet <"$scratch/in"
  expect_text out '^all equal 7 reports: gpu\[9-10\],login,node\[08-10,12\]\.ib$'
}

test_the_odd_hosts_and_their_settings_are_named() {
  { three && report n4 3 65536 never; } >"$scratch/in"
  expect_exit 1 "$RDMAPIN" fleet "$scratch/in"
  expect_text out '^differs +memlock.limit is 4096 .*on n2; usually 65536'
  expect_text out '^differs +thp is never on n4; usually madvise$'
}

test_a_setting_that_one_host_lacks_is_a_difference() {
  { report n1 0 && report n2 1 && report n3 2 | jq -c 'del(.facts.thp)'; } >"$scratch/in"
  expect_exit 1 "$RDMAPIN" fleet "$scratch/in"
  expect_text out 'thp is absent on n3'
}

test_hosts_that_differ_in_other_runtimes_settings_are_named_with_each_trap() {
  local host=0 settings
  for settings in '"4294967296"' '"4G"' '"4294967296", VMA_FORK: "yes"'; do
    jq ".host_evidence += {host: \"n$((++host))\", settings: {FI_MR_CACHE_MAX_SIZE: $settings}}" \
      "$SOURCE/tests/doctor/evidence-v1.json" >"$scratch/evidence"
    expect_exit 1 "$RDMAPIN" doctor --from "$scratch/evidence" --json
    cat "$scratch/out" >>"$scratch/in"
  done
  expect_exit 1 "$RDMAPIN" fleet "$scratch/in"
  expect_text out '^differs +env.FI_MR_CACHE_MAX_SIZE is 4G \(.* 4 bytes\) on n2; usually .* 4 GiB\)$'
  expect_text out '^differs +env.VMA_FORK is yes \(.*\) on n3; usually absent$'
  expect_exit 1 "$RDMAPIN" fleet --json "$scratch/in"
  expect_json '[.findings[] | select(.setting) | [.setting, .hosts[]]] | sort ==
    [["FI_MR_CACHE_MAX_SIZE", "n2"], ["VMA_FORK", "n3"]]'
}

test_labelled_pieces_are_rejoined() {
  local time='Fri Dec 25 06:44:16 2026' format size
  for format in '[1,%d]<stdout>:%s' "${time}[1,%d]<stdout>:%s" "[$time][job@1,%d]<stdout>: %s" \
    '[%d] %s' '%3d: %s\n' 'node%d.ib: %s\r\n'; do
    for size in 7 1024 4096; do
      { echo 'srun: job 7 queued' && three | interleave "$size" "$format"; } >"$scratch/in"
      expect_only_n2_differs "$scratch/in"
      expect_json '.guessed == 0'
    done
  done
}

test_unlabelled_pieces_are_rejoined_with_a_warning() {
  three | interleave 4096 '' >"$scratch/in"
  expect_only_n2_differs "$scratch/in"
  expect_json '.guessed > 0 and (.remedy | test("tag-output"))'
}

test_other_layouts_give_the_same_answer() {
  local layout
  for layout in 'jq .' 'jq -S .' 'jq -s .' 'jq -cs .' 'tr -d "\n"' 'sed "s/$/\r/"' \
    'sed "s/^/2026-12-25T06:44:16Z /; a warning: {unclosed"' 'jq . | sed "s/^/n: /; 3a chatter"' \
    'iconv -t UTF-16'; do
    three | bash -c "$layout" >"$scratch/in"
    expect_only_n2_differs "$scratch/in"
  done
}

test_a_folder_is_read_and_an_empty_file_in_it_is_a_loss() {
  mkdir -p "$scratch/ranks/1"
  three | split -l 1 - "$scratch/ranks/1/"
  touch "$scratch/ranks/1/stderr"
  expect_only_n2_differs "$scratch/ranks"
  : >"$scratch/ranks/1/ab"
  expect_exit 1 "$RDMAPIN" fleet --json "$scratch/ranks"
  expect_json '.equal and .lost == 1 and (.losses[0].file | endswith("/ab"))'
}

test_damaged_reports_are_counted() {
  { report n1 0 && report n2 1 | cut -c -300 && report n3 2; } >"$scratch/in"
  expect_exit 1 "$RDMAPIN" fleet --json "$scratch/in"
  expect_json '.reports == 2 and .lost == 1 and (.losses[0].message | test("from n2"))'
  { report n1 0 && report n2 1 | cut -c 300-; } >"$scratch/in"
  expect_exit 1 "$RDMAPIN" fleet --json "$scratch/in"
  expect_json '.reports == 1 and .lost == 1 and (.remedy | test("folder"))'
  { report n1 0 && report n2 1 | jq -c '.schema = 2'; } >"$scratch/in"
  expect_exit 1 "$RDMAPIN" fleet "$scratch/in"
  expect_text out 'schema is not 1'
}

test_input_without_reports_is_an_error() {
  expect_exit 1 "$RDMAPIN" fleet </dev/null
  expect_text err 'doctor --json'
  expect_exit 1 "$RDMAPIN" fleet "$REFUSE_CALLS"
  expect_exit 2 "$RDMAPIN" fleet "$scratch/missing"
}

test_control_characters_do_not_reach_the_terminal() {
  report 'n\u001b[2J' 0 >"$scratch/in"
  expect_exit 0 "$RDMAPIN" fleet "$scratch/in"
  ! grep -q $'\e' "$scratch/out" || fail "an escape was printed"
}

test_an_open_mpi_rank_with_another_limit_is_named() {
  mpirun --version 2>/dev/null | grep -q 'Open MPI' || skip "Open MPI's mpirun is not installed"
  [[ $(ulimit -l) == unlimited ]] || (($(ulimit -l) >= 64)) || skip "ulimit -l is below 64"
  # shellcheck disable=SC2016  # each rank expands it
  local rank='ulimit -S -l $((OMPI_COMM_WORLD_RANK == 2 ? 32 : 64)); "$0" doctor --json; true'
  local options
  for options in --tag-output '--tag-output --timestamp-output' "--output-filename $scratch/ranks"; do
    # shellcheck disable=SC2086  # several words
    timeout 60 mpirun --allow-run-as-root --oversubscribe --host localhost:4 -np 4 $options \
      --mca oob_tcp_if_include lo \
      bash -c "$rank" "$RDMAPIN" >"$scratch/in" </dev/null
    [[ $options != --output* ]] || { rm "$scratch/in" && mv "$scratch/ranks" "$scratch/in"; }
    expect_exit 1 "$RDMAPIN" fleet --json "$scratch/in"
    expect_json '.reports == 4 and .lost == 0 and [.groups[].ranks] == [[0, 1, 3], [2]] and
      (.groups[1].folded | endswith("(rank 2)")) and any(.differences[]; .setting | test("memlock"))'
  done
}

"$1"
