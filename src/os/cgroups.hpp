#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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

// The rdma controller's tightest limit on one resource of one card.
struct RdmaCgroupLimit {
  std::string card;
  std::string resource;  // "hca_object" (every region is one) or "hca_handle" (open contexts)
  std::uint64_t limit = 0;
  std::uint64_t used = 0;
  std::string file;

  std::uint64_t room() const { return limit > used ? limit - used : 0; }
};

// Only those that are set.
std::vector<RdmaCgroupLimit> rdma_cgroup_limits(const SystemFiles& files, std::string_view process);

}  // namespace rdmapin::core
