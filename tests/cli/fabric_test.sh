#!/usr/bin/env bash
# The command on libfabric's tcp provider, which checks keys but pins nothing.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_try_moves_every_byte_and_says_that_nothing_is_pinned() {
  expect_exit 0 "$RDMAPIN" try --device fabric:tcp --size 1000001
  expect_text out '^note +nothing is pinned'
  expect_text out '^verified +every byte, both ways, by fi_read and fi_write'
}

test_auto_falls_back_where_there_is_no_card_and_no_io_uring() {
  if compgen -G '/sys/class/infiniband/*' >/dev/null; then skip "auto would take the card"; fi
  expect_exit 0 "$REFUSE_CALLS" io_uring_setup "$RDMAPIN" try
  expect_text out '^device +fabric:'
  expect_text out '^note +nothing is pinned'
  expect_text out '^note +auto took it because'
}

test_a_size_over_the_locked_memory_limit_works() {
  expect_exit 0 prlimit --memlock=0 "$RDMAPIN" try --device fabric:tcp --json
  expect_json '.verified and .pins == false and (has("provider_cache_off_switch") | not)'
}

test_selftest_refuses_a_device_that_cannot_go_stale() {
  expect_exit 1 "$RDMAPIN" selftest --device fabric:tcp --json
  expect_json '.error.cause == "no-device" and (.error.message | test("pins nothing"))'
}

test_the_command_does_not_link_libfabric() {
  expect_exit 0 ldd "$RDMAPIN"
  if grep libfabric "$scratch/out"; then fail "it is loaded at every start"; fi
}

"$1"
