#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {

// The tightest limit among a process's cgroups and their ancestors, version 1 or 2.
struct CgroupRoom {
  std::uint64_t room = kUnlimited;
  std::uint64_t limit = kUnlimited;
  std::string file;  // that sets the limit
};

// `process` is a process id, or "self". The page cache counts as room, since it gives way.
CgroupRoom memory_cgroup_room(const SystemFiles& files, std::string_view process);
CgroupRoom hugetlb_cgroup_room(const SystemFiles& files, std::string_view process, PageSize page);

}  // namespace rdmapin::core
