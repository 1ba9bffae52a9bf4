// Commands to paste. Each is one line, and outside text in it is quoted for the shell.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/cgroups.hpp"
#include "os/launcher.hpp"

namespace rdmapin::core {

// Raises RLIMIT_MEMLOCK to `bytes`, or to kUnlimited, where that launcher sets it. An unknown
// launcher gets a short form of each. A shell whose `hard_limit` suffices needs only ulimit.
std::string memlock_remedy(const Launcher& launcher, std::uint64_t bytes = kUnlimited,
                           std::uint64_t hard_limit = 0);

// Raise the limit that `file` holds to `bytes`.
std::string memory_cgroup_remedy(const Launcher& launcher, std::string_view file,
                                 std::uint64_t bytes);
std::string hugetlb_cgroup_remedy(const Launcher& launcher, std::string_view file, PageSize page,
                                  std::uint64_t bytes);

std::string rdma_cgroup_remedy(const RdmaCgroupLimit& limit);
std::string map_count_remedy(std::uint64_t mappings);

// For a system call that a seccomp filter refuses.
std::string seccomp_remedy(const Launcher& launcher, std::string_view calls);

// One word to sh or bash, and printable.
std::string shell_word(std::string_view text);

}  // namespace rdmapin::core
