#include "os/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/settings.hpp"

namespace rdmapin::core {
namespace {

// Whole names, never prefixes: NCCL_* and FI_* also hold addresses and job keys.
constexpr std::array kRdmaSettings{
    "RDMAV_FORK_SAFE",  "IBV_FORK_SAFE",      "RDMAV_HUGEPAGES_SAFE", "RDMAV_USE_MADVISE",
    "UCX_IB_FORK_INIT", "UCX_IB_REG_METHODS", "XLIO_MEM_ALLOC_TYPE",  "HUGETLB_MORECORE"};

}  // namespace

std::optional<Environment> read_environment(const SystemFiles& files, std::string_view process) {
  const auto text = files.read(fmt::format("/proc/{}/environ", process));
  if (!text) return std::nullopt;
  Environment environment;
  for (std::string_view rest = *text; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find('\0'));
    if (const std::size_t equals = entry.find('='); equals != std::string_view::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
  }
  return environment;
}

Environment rdma_settings(const Environment& environment, std::span<const std::string_view> more) {
  Environment settings;
  const auto keep = [&](std::string_view name) {
    if (const auto found = environment.find(name); found != environment.end()) {
      settings.emplace(name, found->second.substr(0, kLongestSetting));
    }
  };
  for (const char* name : kRdmaSettings) keep(name);
  for (const std::string_view name : more) keep(name);
  for (const SettingSpec& spec : setting_specs()) keep(spec.variable());
  return settings;
}

ForkVariables fork_variables(const Environment& environment) {
  const auto is_on = [&](std::string_view name) {
    const auto found = environment.find(name);
    return found != environment.end() && found->second != "0";
  };
  return {.fork_safe = is_on("RDMAV_FORK_SAFE") || is_on("IBV_FORK_SAFE"),
          .hugepages_safe = environment.contains("RDMAV_HUGEPAGES_SAFE")};
}

ForkVariables own_fork_variables() {
  Environment environment;
  for (const char* name : kRdmaSettings) {
    if (const char* value = std::getenv(name)) environment.emplace(name, value);
  }
  return fork_variables(environment);
}

}  // namespace rdmapin::core
