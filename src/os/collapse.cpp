#include "os/collapse.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "os/cgroups.hpp"
#include "os/mappings.hpp"
#include "os/memlock.hpp"
#include "os/numa.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

constexpr int kPopulateWrite = 23;  // Linux 5.14
constexpr int kCollapse = 25;       // Linux 6.1

int advise(Range pages, int advice) {
  return madvise(pages.pointer(), pages.size(), advice) == 0 ? 0 : -errno;
}

std::string subject(Range range) {
  return fmt::format("cannot collapse {} at {:#x}", format_size(range.size()), range.begin);
}

// The whole huge pages of each mapping that is not on reserved ones already.
Result<std::vector<Range>> parts_to_collapse(Range range, const std::vector<Mapping>& mappings) {
  const PageSize huge = transparent_huge_page();
  std::vector<Range> parts;
  bool any_reserved = false;
  for (const Mapping& mapping : mappings) {
    const Range part = mapping.range.intersection(range);
    if (mapping.page_size > base_page().bytes()) {
      any_reserved = true;
    } else if (!mapping.private_anonymous()) {
      return Error{-EINVAL, Cause::file_backed_memory,
                   fmt::format("{}: {:#x}-{:#x} is shared or belongs to a file", subject(range),
                               part.begin, part.end),
                   "collapse private anonymous memory only; for shared memory use hugetlbfs"};
    } else if (!mapping.writable) {
      return Error{
          -EFAULT, mapping.readable ? Cause::read_only_memory : Cause::unmapped_memory,
          fmt::format("{}: {:#x}-{:#x} is not writable", subject(range), part.begin, part.end),
          "collapse it while it is writable"};
    } else if (const Range whole = pages_inside(part, huge); !whole.empty()) {
      parts.push_back(whole);
    }
  }
  if (!parts.empty() || any_reserved) return parts;
  return Error{-EINVAL, Cause::hugepage_alignment,
               fmt::format("{}: no aligned {} of it lies in one mapping", subject(range),
                           format_size(huge.bytes())),
               fmt::format("align its start and length to {}", format_size(huge.bytes()))};
}

// Faulting in more than there is would wake the OOM killer, and not fail.
std::optional<Error> too_much_to_fault_in(Range range, const std::vector<Range>& parts) {
  const bool hopeless = range.size() > physical_memory();
  std::uint64_t needed = 0;
  for (const Range part : parts) {
    needed += hopeless ? part.size() : absent_bytes(part).value_or(part.size());
  }
  const SystemFiles files;
  const std::uint64_t room =
      std::min(available_memory(files), memory_cgroup_room(files, "self").room);
  if (needed <= room) return std::nullopt;
  return Error{-ENOMEM, Cause::out_of_memory,
               fmt::format("{}: {} would be faulted in, and the machine and the cgroup leave {}",
                           subject(range), format_size(needed), format_size(room)),
               "collapse only the part that will be registered, or free some memory"};
}

int collapse(Range pages) {
  if (const int code = advise(pages, kPopulateWrite)) return code;
  // A page is also busy for a moment after it is faulted in, or while the kernel moves it.
  int code = -EAGAIN;
  for (int tries = 0; tries < 3 && code == -EAGAIN; ++tries) code = advise(pages, kCollapse);
  return code;
}

Error refused(Range range, int code) {
  const std::string facts =
      fmt::format("{}: {}, with {} of it on huge pages", subject(range), describe_errno(code),
                  format_size(measure_backing(range).huge_bytes));
  if (code == -ENOMEM || code == -EBUSY) {  // EBUSY is the cgroup's refusal
    return {-ENOMEM, Cause::out_of_memory,
            facts + "; memory is short, fragmented or at its cgroup's limit",
            "free some memory and try again, or use reserved huge pages"};
  }
  // Early kernels answer EINVAL for a pinned page too.
  const std::uint64_t pinned = own_memlock().pinned;
  constexpr const char* kUnpin =
      "collapse it before it is registered, or release its leases and call rdmapin_revoke";
  if (code == -EAGAIN) {
    return {-EBUSY, Cause::in_use,
            fmt::format("{}; some pages are pinned or busy, and this process has {} pinned", facts,
                        format_size(pinned)),
            kUnpin};
  }
  return {code, Cause::unknown,
          fmt::format("{}; huge pages may be turned off for it{}", facts,
                      pinned != 0 ? ", or it may be pinned" : ""),
          fmt::format("undo any MADV_NOHUGEPAGE or PR_SET_THP_DISABLE{}{}", pinned != 0 ? "; " : "",
                      pinned != 0 ? kUnpin : "")};
}

}  // namespace

Result<std::vector<Mapping>> mappings_covering(Range range) {
  auto mappings = mappings_with_page_sizes(range);
  if (!mappings) {
    return Error{-ENOENT, Cause::unknown, "/proc/self/maps cannot be read",
                 "mount /proc, and check that a file descriptor is free"};
  }
  if (const auto hole = first_hole(range, *mappings)) {
    return Error{-EFAULT, Cause::unmapped_memory,
                 fmt::format("nothing is mapped at {:#x}-{:#x}", hole->begin, hole->end),
                 "check the address and the length, and that the buffer has not been freed"};
  }
  return std::move(*mappings);
}

Result<BackingPages> collapse_to_huge_pages(Range range) {
  const auto mappings = mappings_covering(range);
  if (!mappings) return mappings.error();
  const auto parts = parts_to_collapse(range, *mappings);
  if (!parts) return parts.error();
  if (parts->empty()) return measure_backing(range);
  // With no length, the kernel only checks that it knows the advice.
  if (advise({}, kCollapse) != 0) {
    return Error{-EOPNOTSUPP, Cause::unknown,
                 fmt::format("{}: this kernel does not offer MADV_COLLAPSE", subject(range)),
                 "use Linux 6.1 or later with transparent huge pages, or give the memory "
                 "MADV_HUGEPAGE before its first use"};
  }
  if (auto error = too_much_to_fault_in(range, *parts)) return *error;

  std::uint64_t collapsed = 0;
  for (const Range part : *parts) {
    if (const int code = collapse(part)) return refused(range, code);
    collapsed += part.size();
  }
  // Where measuring gives only a lower bound, the kernel's success says more.
  BackingPages backing = measure_backing(range);
  backing.huge_bytes = std::max(backing.huge_bytes, collapsed);
  if (collapsed == range.size()) backing.smallest = transparent_huge_page();
  return backing;
}

}  // namespace rdmapin::core
