#include "os/environment.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/settings.hpp"

namespace rdmapin::core {
namespace {

// Whole names, never prefixes: NCCL_* and FI_* also hold addresses and job keys.
constexpr std::array kRdmaSettings{
    "RDMAV_FORK_SAFE",        "IBV_FORK_SAFE",         "RDMAV_HUGEPAGES_SAFE",
    "RDMAV_USE_MADVISE",      "FI_EFA_FORK_SAFE",      "FI_EFA_USE_HUGE_PAGE",
    "FI_EFA_MR_CACHE_ENABLE", "FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE",
    "FI_MR_CACHE_MONITOR",    "UCX_IB_FORK_INIT",      "UCX_IB_REG_METHODS",
    "UCX_RCACHE_MAX_REGIONS", "UCX_RCACHE_MAX_SIZE",   "VMA_MEM_ALLOC_TYPE",
    "XLIO_MEM_ALLOC_TYPE",    "HUGETLB_MORECORE"};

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

Environment rdma_settings(const Environment& environment) {
  constexpr std::size_t kLongestValue = 80;
  Environment settings;
  const auto keep = [&](std::string_view name) {
    if (const auto found = environment.find(name); found != environment.end()) {
      settings.emplace(name, found->second.substr(0, kLongestValue));
    }
  };
  for (const char* name : kRdmaSettings) keep(name);
  for (const SettingSpec& spec : setting_specs()) keep(spec.variable());
  return settings;
}

ForkVariables fork_variables(const Environment& environment) {
  return {
      .fork_safe = environment.contains("RDMAV_FORK_SAFE") || environment.contains("IBV_FORK_SAFE"),
      .hugepages_safe = environment.contains("RDMAV_HUGEPAGES_SAFE")};
}

}  // namespace rdmapin::core
