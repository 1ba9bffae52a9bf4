#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/system_files.hpp"

namespace rdmapin::core {

using Environment = std::map<std::string, std::string, std::less<>>;

// As it was when the process started: a later setenv does not show. `process` is a process id, or
// "self".
std::optional<Environment> read_environment(const SystemFiles& files, std::string_view process);

inline constexpr std::size_t kLongestSetting = 80;

// The few variables that steer registration, and so are safe to show in a bug report, with those
// named in `more`. Values are cut to kLongestSetting bytes.
Environment rdma_settings(const Environment& environment, std::span<const std::string_view> more);

// As libibverbs reads them.
struct ForkVariables {
  bool fork_safe = false;       // RDMAV_FORK_SAFE or IBV_FORK_SAFE is anything but 0
  bool hugepages_safe = false;  // RDMAV_HUGEPAGES_SAFE is anything, even 0
};

ForkVariables fork_variables(const Environment& environment);
// From this process's environment as it is now.
ForkVariables own_fork_variables();

}  // namespace rdmapin::core
