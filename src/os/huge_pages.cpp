#include "os/huge_pages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

// The mount table writes a space as \040.
std::string unescape(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    auto byte = static_cast<unsigned char>(field.front());
    const bool escaped = byte == '\\' && field.size() >= 4;
    if (escaped) std::from_chars(&field[1], field.data() + 4, byte, 8);
    text += static_cast<char>(byte);
    field.remove_prefix(escaped ? 4 : 1);
  }
  return text;
}

std::optional<ThpMode> chosen_mode(const SystemFiles& files, std::string_view path) {
  const std::string choices = files.read(path).value_or("");
  if (choices.find("[always]") != std::string::npos) return ThpMode::always;
  if (choices.find("[madvise]") != std::string::npos) return ThpMode::madvise;
  if (choices.find("[never]") != std::string::npos) return ThpMode::never;
  return std::nullopt;
}

}  // namespace

std::string HugePagePool::folder() const {
  return fmt::format(
      "{}/hugepages/hugepages-{}kB",
      node ? fmt::format("/sys/devices/system/node/node{}", *node) : "/sys/kernel/mm",
      page.bytes() / kKiB);
}

HugePagePool read_huge_page_pool(const SystemFiles& files, PageSize page,
                                 std::optional<unsigned> node) {
  HugePagePool pool{page, node};
  const std::string own = pool.folder();
  const std::string host = HugePagePool{page}.folder();
  const auto count = [&](const std::string& path) { return files.read_count(path).value_or(0); };
  const auto total = files.read_count(own + "/nr_hugepages");
  if (!total) return pool;
  pool.exists = true;
  pool.total = *total;
  pool.free = count(own + "/free_hugepages");
  pool.promised = count(own + "/resv_hugepages");
  const std::uint64_t overcommit = count(host + "/nr_overcommit_hugepages");
  pool.on_demand = overcommit - std::min(overcommit, count(host + "/surplus_hugepages"));
  return pool;
}

std::vector<HugetlbfsMount> hugetlbfs_mounts(const SystemFiles& files, std::string_view process) {
  constexpr std::string_view kOption = "pagesize=";
  std::vector<HugetlbfsMount> mounts;
  const std::string table = files.read(fmt::format("/proc/{}/mounts", process)).value_or("");
  for (const std::string_view line : split(table, "\n")) {
    const auto fields = split(line, " ");
    if (fields.size() < 4 || fields[2] != "hugetlbfs") continue;
    for (const std::string_view option : split(fields[3], ",")) {
      if (!option.starts_with(kOption)) continue;
      mounts.push_back(
          {unescape(fields[1]), parse_size(option.substr(kOption.size())).value_or(0)});
    }
  }
  return mounts;
}

ThpMode thp_mode(const SystemFiles& files, PageSize page) {
  constexpr const char* kFolder = "/sys/kernel/mm/transparent_hugepage";
  const std::string of_size =
      fmt::format("{}/hugepages-{}kB/enabled", kFolder, page.bytes() / kKiB);
  if (const auto mode = chosen_mode(files, of_size)) return *mode;
  return chosen_mode(files, fmt::format("{}/enabled", kFolder)).value_or(ThpMode::never);
}

}  // namespace rdmapin::core
