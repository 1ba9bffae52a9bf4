#include "os/backing_pages.hpp"

#include <linux/ioctl.h>

#include <array>
#include <vector>

#include "base/text.hpp"
#include "os/mappings.hpp"
#include "os/pages.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {
namespace {

// PAGEMAP_SCAN, from Linux 6.7.
struct PageRun {
  std::uint64_t start, end, categories;
};
struct PageScan {
  std::uint64_t size = sizeof(PageScan);
  std::uint64_t flags = 0, start = 0, end = 0, walk_end = 0, runs = 0, run_count = 0, max_pages = 0;
  std::uint64_t inverted = 0, required = 0, any_of = 0, returned = 0;
};
constexpr unsigned long kPageScan = _IOWR('f', 16, PageScan);
constexpr std::uint64_t kPresent = 1 << 3, kZeroPage = 1 << 5, kHuge = 1 << 6;

std::optional<std::uint64_t> scan_for_huge_bytes(Range pages) {
  const Descriptor pagemap = Descriptor::open_for_reading("/proc/self/pagemap");
  std::array<PageRun, 64> runs{};
  std::uint64_t bytes = 0;
  while (!pages.empty()) {
    PageScan scan{.start = pages.begin,
                  .end = pages.end,
                  .runs = reinterpret_cast<std::uint64_t>(runs.data()),
                  .run_count = runs.size(),
                  .inverted = kZeroPage,
                  .required = kPresent | kHuge | kZeroPage,
                  .returned = kHuge};
    const long found = raw_syscall(SYS_ioctl, pagemap.get(), kPageScan, &scan);
    if (found < 0) return std::nullopt;
    for (const PageRun& run : std::span{runs}.first(static_cast<std::size_t>(found))) {
      bytes += run.end - run.start;
    }
    if (scan.walk_end <= pages.begin) break;
    pages.begin = scan.walk_end;
  }
  return bytes;
}

// The part of the range that lies in one mapping.
struct Stretch {
  Range range;
  std::uint64_t page_size = 0;
  std::optional<std::uint64_t> transparent_bytes;
};

std::vector<Stretch> stretches_from_smaps(Range pages) {
  const std::string smaps = SystemFiles{}.read("/proc/self/smaps").value_or("");
  std::vector<Stretch> found;
  Range mapping;
  for (const std::string_view line : split(smaps, "\n")) {
    // Field names start with a capital, and addresses never do.
    if (line.front() < 'A' || line.front() > 'Z') {
      mapping = parse_mapping(line).value_or(Mapping{}).range;
      if (mapping.overlaps(pages)) found.push_back({mapping.intersection(pages)});
    } else if (!mapping.overlaps(pages)) {
      continue;
    } else if (const auto size = labelled_size(line, "KernelPageSize:")) {
      found.back().page_size = *size;
    } else if (const auto huge = labelled_size(line, "AnonHugePages:")) {
      // Only what must be inside the range counts.
      const std::uint64_t outside = mapping.size() - found.back().range.size();
      found.back().transparent_bytes = *huge - std::min(*huge, outside);
    }
  }
  return found;
}

std::vector<Stretch> stretches_of(Range pages) {
  std::vector<Stretch> found;
  for (const Mapping& mapping :
       MappingTable{}.overlapping(pages).value_or(std::vector<Mapping>{})) {
    if (mapping.page_size == 0) return stretches_from_smaps(pages);
    found.push_back({mapping.range.intersection(pages), mapping.page_size});
  }
  return found;
}

}  // namespace

PageSize transparent_huge_page() {
  const auto bytes = SystemFiles{}.read_count("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size");
  return PageSize{bytes.value_or(2 * kMiB)};
}

BackingPages measure_backing(Range range) {
  const Range pages = range.whole_pages(base_page());
  std::uint64_t smallest = kUnlimited;
  std::uint64_t huge_bytes = 0;
  std::uint64_t reserved_bytes = 0;
  for (const Stretch& stretch : stretches_of(pages)) {
    if (stretch.page_size > base_page().bytes()) {
      reserved_bytes += stretch.range.size();
      smallest = std::min(smallest, stretch.page_size);
      continue;
    }
    const std::uint64_t transparent =
        scan_for_huge_bytes(stretch.range).value_or(stretch.transparent_bytes.value_or(0));
    huge_bytes += transparent;
    if (transparent != 0) smallest = std::min(smallest, transparent_huge_page().bytes());
  }
  huge_bytes += reserved_bytes;
  return {huge_bytes == pages.size() ? PageSize{smallest} : base_page(),
          std::min(huge_bytes, range.size()), reserved_bytes == pages.size()};
}

}  // namespace rdmapin::core
