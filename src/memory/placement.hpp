#pragma once

#include <rdmapin/arena.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/range.hpp"
#include "cache/device_set.hpp"

namespace rdmapin::core {

// Where an arena's pages were told to go, and where they are.
struct Placement {
  std::uint32_t numa = RDMAPIN_NUMA_ANY;
  std::uint32_t node = 0;
  std::string note;
  std::vector<std::uint64_t> node_bytes;
};

// The only node that the pages may come from, if there is one.
std::optional<unsigned> named_node(const rdmapin_arena_options& options);

// Sets the policy. Only a node that was named must be had. `devices` may be null.
Result<Placement> place(Range pages, const rdmapin_arena_options& options,
                        const DeviceSet* devices);

}  // namespace rdmapin::core
