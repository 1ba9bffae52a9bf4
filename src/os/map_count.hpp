#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "os/system_files.hpp"

namespace rdmapin::core {

// Each is empty if it cannot be read.
struct MapCount {
  std::optional<std::uint64_t> used;
  std::optional<std::uint64_t> limit;  // vm.max_map_count
};

// `process` is a process id, or "self". Takes little memory, however many mappings there are.
MapCount read_map_count(const SystemFiles& files, std::string_view process);

}  // namespace rdmapin::core
