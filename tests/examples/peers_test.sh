#!/usr/bin/env bash
# The examples of two processes. On a host with a card, set EXAMPLE_ADDRESS to a port's IP address.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

programs=$BUILD/tests/examples

test_two_processes_write_and_read_over_verbs() {
  compgen -G '/sys/class/infiniband/*' >/dev/null || skip "no RDMA card; the guest runs this"
  [[ -n ${EXAMPLE_ADDRESS-} ]] || skip "set EXAMPLE_ADDRESS to the IP address of an RDMA port"
  expect_exit 0 "$programs/verbs_peers" "$EXAMPLE_ADDRESS"
  expect_text out '^RDMA write: 16384 bytes arrived intact$'
  expect_text out '^RDMA read: 16384 bytes arrived intact$'
}

test_two_processes_write_and_read_over_libfabric() {
  [[ -x $programs/fabric_peers ]] || skip "built without libfabric"
  expect_exit 0 "$programs/fabric_peers"
  expect_text out '^fi_write: 16384 bytes arrived intact$'
  expect_text out '^fi_read: 16384 bytes arrived intact$'
}

test_a_bad_address_ends_both_verbs_processes() {
  expect_exit 1 "$programs/verbs_peers" not-an-address
  expect_text err '^rdma_getaddrinfo: give a numeric IP address'
}

"$1"
