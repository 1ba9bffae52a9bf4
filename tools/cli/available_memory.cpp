#include "cli/available_memory.hpp"

#include <algorithm>
#include <string>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/system_files.hpp"

namespace rdmapin::cli {
namespace {

struct Hierarchy {
  const char* marker;  // what precedes the path in /proc/self/cgroup
  const char* mount;
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr Hierarchy kHierarchies[] = {
    {"0::", "/sys/fs/cgroup", "/memory.max", "/memory.current", ""},
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "total_"},
};

std::uint64_t room_in(const Hierarchy& hierarchy, const std::string& group) {
  const core::SystemFiles files;
  const std::string folder = hierarchy.mount + group;
  const auto limit = files.read_count(folder + hierarchy.limit);
  if (!limit) return core::kUnlimited;
  std::uint64_t used = files.read_count(folder + hierarchy.usage).value_or(0);
  const std::string stat = files.read(folder + "/memory.stat").value_or("");
  // The page cache counts as usage, but gives way.
  for (const std::string list : {"active_file", "inactive_file"}) {
    const auto cached = core::labelled_size(stat, hierarchy.stat_prefix + list);
    used -= std::min(used, cached.value_or(0));
  }
  return *limit - std::min(*limit, used);
}

std::uint64_t room_up_to_root(const Hierarchy& hierarchy, std::string group) {
  std::uint64_t room = room_in(hierarchy, "");
  for (; group.starts_with('/'); group.erase(group.rfind('/'))) {
    room = std::min(room, room_in(hierarchy, group));
  }
  return room;
}

}  // namespace

std::uint64_t available_memory() {
  const core::SystemFiles files;
  const std::string meminfo = files.read("/proc/meminfo").value_or("");
  std::uint64_t available =
      core::labelled_size(meminfo, "MemAvailable:").value_or(core::kUnlimited);

  const std::string groups = files.read("/proc/self/cgroup").value_or("");
  for (const std::string_view line : core::split(groups, "\n")) {
    for (const Hierarchy& hierarchy : kHierarchies) {
      const std::string_view marker = hierarchy.marker;
      const std::size_t at = line.find(marker);
      if (at == std::string::npos) continue;
      const std::string group(line.substr(at + marker.size()));
      available = std::min(available, room_up_to_root(hierarchy, group));
    }
  }
  return available;
}

}  // namespace rdmapin::cli
