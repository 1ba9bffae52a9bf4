#include "cli/buffer.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <bit>

#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/available_memory.hpp"
#include "cli/failure.hpp"
#include "os/pages.hpp"
#include "os/system_files.hpp"

namespace rdmapin::cli {
namespace {

using core::divide_up;
using core::format_size;
using core::kGiB;
using core::kKiB;
using core::kMiB;

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which glibc names only since 2.35

std::uint64_t transparent_page_size() {
  return core::SystemFiles()
      .read_count("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")
      .value_or(2 * kMiB);
}

// Saturates, to a size that no host has.
std::uint64_t round_up(std::uint64_t size, std::uint64_t page_size) {
  return core::saturating_multiply(divide_up(size, page_size), page_size);
}

// A huge page is pinned whole, so padding could push a size that fits over the locked-memory limit.
bool pads_little(std::uint64_t size, std::uint64_t page_size) {
  return size % page_size == 0 || size / page_size >= 32;
}

Failure pool_short(std::uint64_t size, std::uint64_t page_size) {
  const std::string pool =
      fmt::format("/sys/kernel/mm/hugepages/hugepages-{}kB/", page_size / kKiB);
  const auto total = core::SystemFiles().read_count(pool + "nr_hugepages");
  if (!total) {
    return failure(core::Cause::hugepage_pool_short,
                   fmt::format("this host has no pool of {} pages", format_size(page_size)),
                   "use --pages auto");
  }
  const std::uint64_t needed = divide_up(size, page_size);
  const std::uint64_t unused = core::SystemFiles().read_count(pool + "free_hugepages").value_or(0);
  const std::uint64_t free =
      unused -
      std::min(unused, core::SystemFiles().read_count(pool + "resv_hugepages").value_or(0));
  const std::string numbers = fmt::format("cannot get {} on {} pages: {} needed, {} free",
                                          format_size(size), format_size(page_size), needed, free);
  if (needed <= free) {
    return failure(core::Cause::hugepage_pool_short, numbers + ", but not for this process",
                   "check its hugetlb cgroup, its NUMA policy and 'ulimit -v', or use --pages thp");
  }
  return failure(core::Cause::hugepage_pool_short, numbers,
                 fmt::format("use --pages thp, or as root: echo {} > {}nr_hugepages",
                             *total + needed - free, pool));
}

}  // namespace

Pages parse_pages(std::string_view text) {
  const std::string name = core::lowercase(text);
  if (name == "auto") return Pages::automatic;
  if (name == "4k") return Pages::small;
  if (name == "thp") return Pages::transparent;
  if (name == "2m") return Pages::huge_2m;
  if (name == "1g") return Pages::huge_1g;
  throw wrong_usage("--pages " + core::quote(text) + " is not a kind of page",
                    "give auto, 4k, thp, 2m or 1g");
}

void Buffer::Unmap::operator()(void* mapping) const { munmap(mapping, length); }

Buffer::Buffer(std::uint64_t size, Pages pages) : size_(size) {
  if (pages == Pages::huge_2m || pages == Pages::huge_1g) {
    const std::uint64_t page_size = pages == Pages::huge_1g ? kGiB : 2 * kMiB;
    if (!map_reserved(page_size)) throw pool_short(size, page_size);
  } else if (pages != Pages::automatic) {
    map_ordinary(pages == Pages::transparent);
  } else if (!pads_little(size, 2 * kMiB) || !map_reserved(2 * kMiB)) {
    map_ordinary(pads_little(size, transparent_page_size()));
  }
}

bool Buffer::map_reserved(std::uint64_t page_size) {
  rounded_size_ = round_up(size_, page_size);
  const int flags =
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | (std::countr_zero(page_size) << MAP_HUGE_SHIFT);
  void* mapping = mmap(nullptr, rounded_size_, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapping == MAP_FAILED) return false;
  mapping_ = {mapping, Unmap{rounded_size_}};
  start_ = static_cast<std::byte*>(mapping);
  return true;
}

void Buffer::map_ordinary(bool transparent) {
  const std::uint64_t page_size = transparent ? transparent_page_size() : core::base_page().bytes();
  transparent_ = transparent;
  rounded_size_ = round_up(size_, page_size);
  // mmap would overcommit, and pinning would then wake the OOM killer.
  if (const std::uint64_t available = available_memory(); rounded_size_ > available) {
    throw failure(core::Cause::out_of_memory,
                  fmt::format("cannot allocate {}: {} of memory is available", format_size(size_),
                              format_size(available)),
                  "give a smaller --size, or free some memory");
  }
  const auto refused = [&] {
    const std::string reason = core::describe_errno(errno);
    return failure(core::Cause::out_of_memory,
                   fmt::format("cannot map {}: {}", format_size(size_), reason),
                   "give a smaller --size, or check 'ulimit -v' and 'ulimit -d'");
  };

  // The inaccessible margins align the buffer, and keep the kernel from merging it with a
  // neighbour, whose pages smaps would then count with ours.
  const std::uint64_t length = core::saturating_add(rounded_size_, 2 * page_size);
  void* mapping = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw refused();
  mapping_ = {mapping, Unmap{length}};
  start_ = static_cast<std::byte*>(mapping) + page_size -
           reinterpret_cast<std::uintptr_t>(mapping) % page_size;
  if (mprotect(start_, rounded_size_, PROT_READ | PROT_WRITE) != 0) throw refused();
  // Only advice: granted() tells what came of it.
  madvise(start_, rounded_size_, transparent ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

// Where a cgroup caps huge pages, touching them would raise SIGBUS; this only fails.
bool Buffer::fault_in() const { return madvise(start_, rounded_size_, kPopulateWrite) == 0; }

GrantedPages Buffer::granted() const {
  const std::string smaps = core::SystemFiles().read("/proc/self/smaps").value_or("");
  const std::string heading = fmt::format("\n{:08x}-", reinterpret_cast<std::uintptr_t>(start_));
  const auto ours = std::string_view(smaps).substr(std::min(smaps.find(heading), smaps.size()));
  const std::uint64_t page_size =
      core::labelled_size(ours, "KernelPageSize:").value_or(core::base_page().bytes());
  const std::uint64_t transparent_bytes = core::labelled_size(ours, "AnonHugePages:").value_or(0);
  return {.page_size = transparent_bytes >= rounded_size_ ? transparent_page_size() : page_size,
          .transparent_percent = transparent_bytes * 100 / rounded_size_,
          .reserved = page_size > core::base_page().bytes()};
}

}  // namespace rdmapin::cli
