#pragma once

#include <cstdint>

namespace rdmapin::cli {

// What this process could pin without swapping or meeting the OOM killer: the least of the host's
// available memory and the room under each of its cgroups' limits.
std::uint64_t available_memory();

}  // namespace rdmapin::cli
