#!/usr/bin/env bash
# The examples of other runtimes' patterns. Each compares the bytes that it moves.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

programs=$BUILD/tests/examples
need_device io_uring

test_an_mpi_style_pair_translates_flags_and_sees_memory_go() {
  expect_exit 0 "$programs/mpi_registration"
  expect_text out '^new memory at the same address arrived intact$'
  if grep -q '^nothing was kept' "$scratch/out"; then skip "$(grep kept "$scratch/out")"; fi
  expect_text out '^4 gets arrived intact, with 2 registrations$'
  expect_text out '^flag 2 gave remote read, and not remote write$'
}

test_a_fixed_heap_is_registered_once() {
  expect_exit 0 "$programs/fixed_heap"
  expect_text out '^heap: [0-9]+ of 2048 KiB'
  expect_text out '^a put from the heap arrived intact; new registrations: 0$'
  expect_text out '^a put from the stack arrived intact; new registrations: 1$'
  expect_exit 1 "$programs/fixed_heap" 4G
  expect_text err '^usage'
}

test_a_fixed_heap_shrinks_to_the_locked_memory_limit() {
  ((EUID == 0)) || skip "it would take the locked memory that this user's other tests need"
  local limited=(prlimit --memlock=1048576 setpriv --inh-caps -ipc_lock --bounding-set -ipc_lock)
  "${limited[@]}" true || skip "CAP_IPC_LOCK cannot be dropped here"
  expect_exit 0 "${limited[@]}" "$programs/fixed_heap" 64
  expect_text out '^heap: [0-9]{3} of 65536 KiB'
  expect_text out '^passed over: memlock-limit'
  expect_text out '^a put from the stack arrived intact'
}

test_packet_pools_are_registered_once_on_every_device() {
  expect_exit 0 "$programs/packet_pools"
  expect_text out '^device 1, io_uring: receives have lkey'
  expect_text out '^100 packets arrived intact, with 2 registrations on each device$'
}

"$1"
