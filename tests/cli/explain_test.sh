#!/usr/bin/env bash
# rdmapin explain, as people and scripts meet it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/harness.sh"

refusal='ibv_reg_mr(address=0x7f00, length=4096, access=0x4f) failed: Operation not supported'

test_a_failure_is_reported_with_its_line_and_numbers() {
  printf '%s\n' starting "$refusal" "$refusal" >"$scratch/log"
  expect_exit 1 "$RDMAPIN" explain --json "$scratch/log"
  expect_json '.findings | length == 1 and (.[0] | .line == 2 and .causes == ["odp-unsupported"]
    and .certain and .count == 2 and .errno == 95 and .bytes == 4096 and .address == "0x7f00")'
  expect_exit 1 "$RDMAPIN" explain <"$scratch/log"
  expect_text out '^cause +odp-unsupported'
}

test_a_log_without_failures_succeeds() {
  expect_exit 0 "$RDMAPIN" explain --json - </dev/null
  expect_json '.findings == [] and .lines == 0'
}

test_unreadable_and_compressed_logs_are_refused_with_a_remedy() {
  expect_exit 2 "$RDMAPIN" explain "$scratch/absent"
  expect_text err 'No such file'
  expect_exit 2 "$RDMAPIN" explain "$scratch"
  expect_text err 'Is a directory'
  expect_exit 2 "$RDMAPIN" explain one two
  expect_text err 'one log'
  expect_exit 2 "$RDMAPIN" explain < <(gzip <<<"$refusal")
  expect_text err 'zcat FILE'
}

test_control_characters_are_never_echoed() {
  expect_exit 1 "$RDMAPIN" explain < <(printf '\e]0;title\a\b\xc2\x9b\xff %s\a\e[2J\n' "$refusal")
  if LC_ALL=C grep -q '[^ -~]' "$scratch/out"; then fail "a control character came through"; fi
}

test_a_failure_at_the_end_of_a_huge_line_is_found() {
  expect_exit 1 "$RDMAPIN" explain --json < <(head -c 8M /dev/zero | tr '\0' x && echo " $refusal")
  expect_json '.findings[0] | .line == 1 and (.text | length < 500)'
}

"$1"
