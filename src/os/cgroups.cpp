#include "os/cgroups.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

struct Group {
  std::string folder;
  bool unified = false;
};

std::vector<Group> groups_up_to_root(const SystemFiles& files, std::string_view process,
                                     std::string_view controller) {
  std::vector<Group> groups;
  const std::string lines = files.read(fmt::format("/proc/{}/cgroup", process)).value_or("");
  for (const std::string_view line : split(lines, "\n")) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    const auto names = split(controllers, ",");
    const bool unified = names.empty();
    if (!unified && std::find(names.begin(), names.end(), controller) == names.end()) continue;
    const std::string mount = fmt::format("/sys/fs/cgroup{}{}", unified ? "" : "/", controllers);
    std::string path{line.substr(second + 1)};
    for (; path.size() > 1 && path.starts_with('/'); path.erase(path.rfind('/'))) {
      groups.push_back({mount + path, unified});
    }
    // In a container, this is the container's own group.
    groups.push_back({mount, unified});
  }
  return groups;
}

void tighten(CgroupRoom& tightest, std::string file, std::uint64_t limit, std::uint64_t used) {
  // Version 1 writes "no limit" as a number near 2^63.
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;
  const std::uint64_t room = limit - std::min(limit, used);
  if (limit < kNoLimit && room < tightest.room) tightest = {room, limit, std::move(file)};
}

std::string hugetlb_name(PageSize page) {
  if (page.bytes() >= kGiB) return fmt::format("{}GB", page.bytes() / kGiB);
  if (page.bytes() >= kMiB) return fmt::format("{}MB", page.bytes() / kMiB);
  return fmt::format("{}KB", page.bytes() / kKiB);
}

// From "mlx5_0 hca_handle=2 hca_object=max". Empty for max.
std::optional<std::uint64_t> keyed_count(std::string_view line, std::string_view key) {
  for (const std::string_view word : split(line, " ")) {
    const auto sides = split(word, "=");
    if (sides.size() == 2 && sides[0] == key) return parse_count(sides[1]);
  }
  return std::nullopt;
}

}  // namespace

CgroupRoom memory_cgroup_room(const SystemFiles& files, std::string_view process) {
  CgroupRoom tightest;
  for (const auto& [folder, unified] : groups_up_to_root(files, process, "memory")) {
    const std::string file = folder + (unified ? "/memory.max" : "/memory.limit_in_bytes");
    const auto limit = files.read_count(file);
    if (!limit) continue;
    std::uint64_t used =
        files.read_count(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes"))
            .value_or(0);
    const std::string stat = files.read(folder + "/memory.stat").value_or("");
    for (const char* list : {"active_file", "inactive_file"}) {
      const auto cached = labelled_size(stat, fmt::format("{}{}", unified ? "" : "total_", list));
      used -= std::min(used, cached.value_or(0));
    }
    tighten(tightest, file, *limit, used);
  }
  return tightest;
}

CgroupRoom hugetlb_cgroup_room(const SystemFiles& files, std::string_view process, PageSize page) {
  CgroupRoom tightest;
  for (const auto& [folder, unified] : groups_up_to_root(files, process, "hugetlb")) {
    for (const char* counter : {"", "rsvd."}) {
      const std::string stem = fmt::format("{}/hugetlb.{}.{}", folder, hugetlb_name(page), counter);
      const std::string file = stem + (unified ? "max" : "limit_in_bytes");
      const auto limit = files.read_count(file);
      if (!limit) continue;
      const auto used = files.read_count(stem + (unified ? "current" : "usage_in_bytes"));
      tighten(tightest, file, *limit, used.value_or(0));
    }
  }
  return tightest;
}

std::vector<RdmaCgroupLimit> rdma_cgroup_limits(const SystemFiles& files,
                                                std::string_view process) {
  std::vector<RdmaCgroupLimit> tightest;
  for (const Group& group : groups_up_to_root(files, process, "rdma")) {
    const std::string file = group.folder + "/rdma.max";
    const std::string limits = files.read(file).value_or("");
    const std::string usage = files.read(group.folder + "/rdma.current").value_or("");
    for (const std::string_view line : split(limits, "\n")) {
      const std::string card{line.substr(0, line.find(' '))};
      for (const char* resource : {"hca_object", "hca_handle"}) {
        const auto limit = keyed_count(line, resource);
        if (!limit) continue;
        const auto used = keyed_count(labelled_value(usage, card + ' ').value_or(""), resource);
        const RdmaCgroupLimit found{card, resource, *limit, used.value_or(0), file};
        const auto known = std::find_if(tightest.begin(), tightest.end(), [&](const auto& other) {
          return other.card == card && other.resource == resource;
        });
        if (known == tightest.end()) {
          tightest.push_back(found);
        } else if (found.room() < known->room()) {
          *known = found;
        }
      }
    }
  }
  return tightest;
}

}  // namespace rdmapin::core
