#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "os/system_files.hpp"

namespace rdmapin::core {

using Environment = std::map<std::string, std::string, std::less<>>;

// As it was when the process started: a later setenv does not show. `process` is a process id, or
// "self".
std::optional<Environment> read_environment(const SystemFiles& files, std::string_view process);

// The few variables that steer registration, and so are safe to show in a bug report.
Environment rdma_settings(const Environment& environment);

// libibverbs asks only whether these are set: RDMAV_FORK_SAFE=0 turns protection on.
struct ForkVariables {
  bool fork_safe = false;       // RDMAV_FORK_SAFE or IBV_FORK_SAFE
  bool hugepages_safe = false;  // RDMAV_HUGEPAGES_SAFE
};

ForkVariables fork_variables(const Environment& environment);

}  // namespace rdmapin::core
