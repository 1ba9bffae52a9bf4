#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/range.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {

// The nodes that have memory. A kernel without NUMA has node 0.
std::vector<unsigned> memory_nodes(const SystemFiles& files);

// What could be had without swapping, on the host or on one node. kUnlimited if nothing tells.
std::uint64_t available_memory(const SystemFiles& files,
                               std::optional<unsigned> node = std::nullopt);

enum class NumaPolicy : std::uint8_t { prefer, bind, interleave };

// Also moves the pages that are there already. Returns 0 or a negative errno.
int set_numa_policy(Range pages, NumaPolicy policy, std::span<const unsigned> nodes);

// Keeps the thread's policy, but stops automatic balancing, which unmaps pages to see who uses
// them. Linux 6.1 leaves such pages out of smaps and move_pages, so they could not be measured.
void exempt_from_numa_balancing(Range pages);

// Bytes by node, from a sample of at most a few thousand pages. Empty if the kernel does not tell.
std::vector<std::uint64_t> measure_placement(Range range, PageSize page);

}  // namespace rdmapin::core
