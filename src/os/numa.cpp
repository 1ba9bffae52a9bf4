#include "os/numa.hpp"

#include <fmt/core.h>
#include <linux/mempolicy.h>

#include <array>
#include <random>

#include "base/text.hpp"
#include "os/raw_syscall.hpp"

namespace rdmapin::core {
namespace {

constexpr unsigned kMostNodes = 1024;

}  // namespace

std::vector<unsigned> memory_nodes(const SystemFiles& files) {
  std::vector<unsigned> nodes;
  const std::string list = files.read("/sys/devices/system/node/has_memory").value_or("0");
  for (const std::string_view item : split(list, ",")) {
    const auto ends = split(item, "-");
    if (ends.empty()) continue;
    const std::uint64_t last = parse_count(ends.back()).value_or(0);
    for (std::uint64_t node = parse_count(ends.front()).value_or(kMostNodes);
         node <= last && node < kMostNodes; ++node) {
      nodes.push_back(static_cast<unsigned>(node));
    }
  }
  return nodes;
}

std::uint64_t available_memory(const SystemFiles& files, std::optional<unsigned> node) {
  if (!node) {
    const std::string meminfo = files.read("/proc/meminfo").value_or("");
    return labelled_size(meminfo, "MemAvailable:").value_or(kUnlimited);
  }
  const auto meminfo = files.read(fmt::format("/sys/devices/system/node/node{}/meminfo", *node));
  if (!meminfo) return kUnlimited;
  std::uint64_t bytes = 0;
  for (const char* field : {"MemFree", "Active(file)", "Inactive(file)"}) {
    bytes += labelled_size(*meminfo, fmt::format("Node {} {}:", *node, field)).value_or(0);
  }
  return bytes;
}

int set_numa_policy(Range pages, NumaPolicy policy, std::span<const unsigned> nodes) {
  constexpr unsigned kWordBits = 64;
  std::array<std::uint64_t, kMostNodes / kWordBits> mask{};
  for (const unsigned node : nodes) {
    if (node >= kMostNodes) return -EINVAL;
    mask[node / kWordBits] |= std::uint64_t{1} << node % kWordBits;
  }
  constexpr std::array<int, 3> kModes{MPOL_PREFERRED, MPOL_BIND, MPOL_INTERLEAVE};
  // The kernel reads one bit fewer than it is told.
  return static_cast<int>(raw_syscall(SYS_mbind, pages.begin, pages.size(),
                                      kModes[static_cast<std::size_t>(policy)], mask.data(),
                                      kMostNodes + 1, MPOL_MF_MOVE));
}

void exempt_from_numa_balancing(Range pages) {
  int mode = -1;
  raw_syscall(SYS_get_mempolicy, &mode, nullptr, 0, nullptr, 0);
  // Only the default policy is balanced, and this one places pages as it does.
  if (mode == MPOL_DEFAULT) {
    raw_syscall(SYS_mbind, pages.begin, pages.size(), MPOL_LOCAL, nullptr, 0, 0);
  }
}

std::vector<std::uint64_t> measure_placement(Range range, PageSize page) {
  constexpr std::uint64_t kSamples = 2048;
  const Range pages = range.whole_pages(page);
  const std::uint64_t stride = divide_up(pages.size() / page.bytes(), kSamples) * page.bytes();
  std::vector<Range> stretches;
  std::vector<std::uint64_t> samples;
  // A regular stride could fall in step with interleaving, and see one node only.
  std::minstd_rand scatter;  // NOLINT(cert-msc32-c,cert-msc51-cpp): it need not be unpredictable
  for (std::uint64_t at = pages.begin; at < pages.end; at += stride) {
    const Range stretch = range.intersection({at, at + stride});
    stretches.push_back(stretch);
    samples.push_back(stretch.begin + page.round_down(scatter() % stretch.size()));
  }
  std::vector<int> found(samples.size(), -1);
  if (raw_syscall(SYS_move_pages, 0, samples.size(), samples.data(), nullptr, found.data(), 0) <
      0) {
    // Containers refuse move_pages more often than this.
    for (std::size_t index = 0; index < samples.size(); ++index) {
      if (raw_syscall(SYS_get_mempolicy, &found[index], nullptr, 0, samples[index],
                      MPOL_F_NODE | MPOL_F_ADDR) < 0) {
        return {};
      }
    }
  }
  std::vector<std::uint64_t> bytes;
  for (std::size_t index = 0; index < found.size(); ++index) {
    if (found[index] < 0) continue;
    const auto node = static_cast<std::size_t>(found[index]);
    if (node >= bytes.size()) bytes.resize(node + 1);
    bytes[node] += stretches[index].size();
  }
  return bytes;
}

}  // namespace rdmapin::core
