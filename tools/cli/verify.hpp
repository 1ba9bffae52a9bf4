#pragma once

#include <rdmapin/rdmapin.hpp>

#include <cstddef>
#include <span>

#include "transfer/transfer.hpp"

namespace rdmapin::cli {

// Checks that the device reads every byte that the CPU wrote to `memory`, and the other way round.
// The lease covers exactly `memory`. Needs about 1 MiB, whatever the size. Throws Failure.
void verify_both_ways(transfer::Mover& mover, const Lease& lease, std::span<std::byte> memory);

}  // namespace rdmapin::cli
