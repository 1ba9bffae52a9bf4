#!/usr/bin/env bash
# rdmapin doctor, on real processes and on saved evidence.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/harness.sh"

readonly saved=$SOURCE/tests/doctor/evidence-v1.json
readonly memlock='.findings[] | select(.cause == "memlock-limit")'

unprivileged=()
((EUID != 0)) || unprivileged=(setpriv --reuid 40404 --regid 40404 --clear-groups)

# start COMMAND...: sets `pid` once the command has set up a process, which ends with this script.
start() {
  coproc "$@" sh -c 'echo $$; exec cat'
  read -r pid <&"${COPROC[0]}" || skip "this cannot be set up here: $*"
}

# Whether this host has findings is not the test's business.
diagnose() {
  attempt "$@"
  ((status <= 1)) || fail "exit status $status: $*"
}

# expect_refusal FILE REGEX
expect_refusal() {
  expect_exit 1 "$RDMAPIN" doctor --from "$1"
  expect_text err "$2"
}

test_json_is_one_line_and_the_exit_status_follows_the_findings() {
  diagnose env OMPI_COMM_WORLD_RANK=3 SLURM_PROCID=0 "$RDMAPIN" doctor --json
  expect_text out '^\{"schema":1,.*\}$'
  expect_json ".host == \"$(uname -n)\" and .rank == 3 and .facts[\"kernel.release\"] == \"$(uname -r)\""
  expect_json "any(.findings[]; .severity != \"info\") == ($status == 1)"
  expect_json 'all(.facts[]; type | IN("string", "number", "boolean"))'
  expect_json 'all(.findings[]; .remedy != "") and (.unreadable | type) == "array"'
}

test_a_ranks_own_low_limit_is_found() {
  start env SLURMD_NODENAME=node1 SLURM_PROCID=5 prlimit --memlock=65536 "${unprivileged[@]}"
  expect_exit 1 "$RDMAPIN" doctor --pid "$pid" --json
  expect_json ".pid == $pid and .facts[\"memlock.limit\"] == 65536 and .usage.probed_in == \"doctor\""
  expect_json "$memlock | .severity == \"error\""
  expect_json ".unreadable != [] or (.rank == 5 and ($memlock | .remedy | test(\"slurm.conf\")))"
}

test_the_capability_has_no_effect_in_a_user_namespace() {
  start prlimit --memlock=65536 unshare --user --map-root-user
  expect_exit 1 "$RDMAPIN" doctor --pid "$pid" --json
  expect_json '.facts | .["memlock.capability"] and .["memlock.exempt"] == false'
  expect_json "$memlock | .severity == \"error\" and (.message | test(\"has no effect\"))"
}

test_an_ordinary_user_is_told_what_was_unreadable() {
  ((EUID == 0)) || skip "only root can start processes of two users"
  start prlimit --memlock=65536
  cp "$RDMAPIN" "$LIBRARY" "$scratch"
  chmod -R a+rX "$scratch"
  diagnose env LD_LIBRARY_PATH="$scratch" "${unprivileged[@]}" "$scratch/rdmapin" doctor --pid "$pid" --json
  expect_json ".facts[\"memlock.limit\"] == 65536 and (.unreadable | index(\"/proc/$pid/environ\"))"
}

test_refused_system_calls_are_each_named() {
  expect_exit 1 "$REFUSE_CALLS" userfaultfd,io_uring_setup "$RDMAPIN" doctor
  expect_text out '^warning .*userfaultfd is refused: .*EPERM'
  expect_text out 'io_uring is refused: .*EPERM'
}

test_saved_evidence_gives_the_same_report_and_keeps_no_secret() {
  diagnose env API_TOKEN=hunter2 RDMAPIN_TOKEN=hunter2 RDMAV_FORK_SAFE=1 \
    "$RDMAPIN" doctor --save "$scratch/evidence" --json
  expect_json '.facts["env.RDMAV_FORK_SAFE"] == "1"'
  mv "$scratch/out" "$scratch/live"
  expect_exit "$status" "$RDMAPIN" doctor --from "$scratch/evidence" --json
  cmp "$scratch/live" "$scratch/out" || fail "the reports differ"
  if grep -q hunter2 "$scratch/evidence"; then fail "a secret was saved"; fi
}

test_version_1_of_the_format_still_opens() {
  expect_exit 1 "$RDMAPIN" doctor --from "$saved" --json
  expect_json '.host == "node17" and .facts["card.mlx4_0.max_mr_size"] == "unlimited"'
  expect_json "$memlock | .severity == \"error\" and (.remedy | test(\"restart trainer.service\"))"
  expect_json 'any(.findings[]; .remedy == "rm -- /dev/hugepages/rtemap_0")'
  mv "$scratch/out" "$scratch/plain"
  { printf '\xff\xfe' && sed 's/$/\r/' "$saved" | iconv -t UTF-16LE; } >"$scratch/wide"
  expect_exit 1 "$RDMAPIN" doctor --from - --json <"$scratch/wide"
  cmp "$scratch/plain" "$scratch/out" || fail "UTF-16 gives another report"
}

test_damaged_foreign_and_newer_files_are_refused_with_the_reason() {
  local file=$scratch/file
  expect_refusal "$file" ENOENT
  expect_refusal "$scratch" EISDIR
  expect_refusal /dev/null 'is empty'
  expect_refusal /dev/zero 'too large'
  head -c 500 "$saved" >"$file" && expect_refusal "$file" 'cut short'
  printf '{\n oops' >"$file" && expect_refusal "$file" 'not valid JSON at line 2'
  echo '[1]' >"$file" && expect_refusal "$file" 'not evidence'
  echo '{"schema":1,"findings":[]}' >"$file" && expect_refusal "$file" 'made by --json'
  jq '.version = 999' "$saved" >"$file" && expect_refusal "$file" 'newer rdmapin'
  jq 'del(.host_evidence.memlock.limit)' "$saved" >"$file" && expect_refusal "$file" "limit' is missing"
  jq '.host_evidence.page_size = 0' "$saved" >"$file" && expect_refusal "$file" 'not a page size'
  jq '.host_evidence.pid = -1' "$saved" >"$file" && expect_refusal "$file" 'not a whole number'
}

test_text_in_a_saved_file_never_controls_the_terminal() {
  jq '.host_evidence | (.host, .cards[0].name, .launcher.unit) |= "\u001b[2J/~x" |
    {format: "rdmapin-evidence", version: 1, host_evidence: .}' "$saved" >"$scratch/file"
  for flag in --json --pid=self; do
    expect_exit 1 "$RDMAPIN" doctor --from "$scratch/file" $flag
    expect_text out '2J/~x'
    if LC_ALL=C grep -q '[^[:print:]]' "$scratch/out"; then fail "raw bytes"; fi
  done
}

test_a_failed_save_leaves_the_old_file_and_nothing_else() {
  mkdir "$scratch/folder"
  echo old >"$scratch/folder/file"
  (trap '' XFSZ && expect_exit 1 prlimit --fsize=1024 "$RDMAPIN" doctor --from "$saved" --save "$scratch/folder/file")
  expect_text err 'cannot write.*EFBIG'
  [[ $(cat "$scratch"/folder/*) == old ]] || fail "the folder changed"
}

test_wrong_process_ids_are_refused() {
  for pid in 0 abc '12 13' 99999999999999999999 ''; do expect_exit 2 "$RDMAPIN" doctor --pid "$pid"; done
  expect_exit 2 "$RDMAPIN" doctor --pid 1 --from "$saved"
  expect_exit 1 "$RDMAPIN" doctor --pid 99999999
  expect_text err 'no process 99999999'
}

"$1"
