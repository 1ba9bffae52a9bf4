#include "diagnose/registration.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

std::string grouped(std::uint64_t count) {
  std::string digits = fmt::format("{}", count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string subject(const FailedRegistration& failure) {
  return fmt::format("cannot register {} at {:#x} on {}", format_size(failure.range.size()),
                     failure.range.begin, printable(failure.device.name));
}

// "1 region", "25,165,824 regions".
std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(count), count == 1 ? one : many);
}

std::optional<Error> bad_memory(const FailedRegistration& failure) {
  if (!failure.mappings) return std::nullopt;
  constexpr const char* kCheckBuffer =
      "check the address and the length, and that the buffer has not been freed";
  if (const auto hole = first_hole(failure.range, *failure.mappings)) {
    return Error{-EFAULT, Cause::unmapped_memory,
                 fmt::format("{}: nothing is mapped at {:#x}-{:#x}", subject(failure), hole->begin,
                             hole->end),
                 kCheckBuffer};
  }
  if (failure.code != -EFAULT && failure.code != -EACCES) return std::nullopt;
  for (const Mapping& mapping : *failure.mappings) {
    const Range part = mapping.range.intersection(failure.range);
    if (!mapping.readable && !mapping.writable) {
      return Error{-EFAULT, Cause::unmapped_memory,
                   fmt::format("{}: {:#x}-{:#x} is mapped with no access (PROT_NONE)",
                               subject(failure), part.begin, part.end),
                   fmt::format("{}; mprotect a reservation before registering it", kCheckBuffer)};
    }
    const bool only_by_device = failure.device.always_pins_for_write;
    if (!mapping.writable && (failure.rights.writes() || only_by_device)) {
      return Error{-EFAULT, Cause::read_only_memory,
                   fmt::format("{}: {:#x}-{:#x} is read-only, and {}", subject(failure), part.begin,
                               part.end,
                               failure.rights.writes()
                                   ? format_rights(failure.rights.access()) + " was asked for"
                                   : "this device pins for writing whatever is asked for"),
                   only_by_device ? "copy the data to writable memory, or mprotect it writable"
                                  : "ask for no write right, or use writable memory"};
    }
  }
  return std::nullopt;
}

// Callbacks that end in ibv_reg_mr meet this. A verbs device shields whole huge pages itself.
std::optional<Error> cut_huge_page(const FailedRegistration& failure) {
  if (failure.code != -EINVAL || !failure.mappings ||
      failure.device.charge != MemlockCharge::unknown)
    return std::nullopt;
  for (const Mapping& mapping : *failure.mappings) {
    if (mapping.page_size <= base_page().bytes()) continue;
    const Range part = mapping.range.intersection(failure.range).whole_pages(base_page());
    const Range whole = part.whole_pages(PageSize{mapping.page_size});
    if (whole == part) continue;
    return Error{
        -EINVAL, Cause::hugepage_alignment,
        fmt::format("{}: {}, most likely because it covers only part of a {} huge page, "
                    "which libibverbs' fork protection cannot do",
                    subject(failure), describe_errno(failure.code), format_size(mapping.page_size)),
        fmt::format(
            "register the whole of {:#x}-{:#x}, or start the program with "
            "RDMAV_HUGEPAGES_SAFE=1. Do not retry as it is: that succeeds with no protection",
            whole.begin, whole.end)};
  }
  return std::nullopt;
}

std::optional<Error> out_of_regions(const FailedRegistration& failure) {
  const std::uint64_t needed = failure.other_regions + 1;
  const bool full = failure.regions_in_use + needed > failure.device.max_regions;
  if (failure.code != -ENOSPC && !(failure.code == -ENOMEM && full)) return std::nullopt;
  const std::string limit = failure.device.max_regions == kUnlimited
                                ? "the device has no more"
                                : fmt::format("the device allows {}", failure.device.max_regions);
  return Error{
      -ENOMEM, Cause::device_region_count,
      fmt::format("{}: {} in use, {} more needed, and {}", subject(failure),
                  counted(failure.regions_in_use, "region is", "regions are"), needed, limit),
      "release some leases, or cut small buffers from one large registered range"};
}

std::string page_table_sum(const FailedRegistration& failure) {
  const DeviceTraits& device = failure.device;
  return fmt::format("{} {} for {} pages{}, and the {} has {}, with {} in use",
                     failure.other_regions == 0 ? "it needs" : "the whole request needs",
                     counted(failure.page_entries_needed, "page entry", "page entries"),
                     format_size(failure.page_size),
                     device.page_entries_in_blocks ? " (a region takes a power of two)" : "",
                     device.model ? "modelled card" : "card", grouped(device.max_page_entries),
                     grouped(failure.page_entries_in_use));
}

std::string fewer_page_entries(const FailedRegistration& failure) {
  const bool fits_alone = failure.page_entries_needed <= failure.device.max_page_entries;
  const std::uint64_t larger = failure.page_size < 2 * kMiB ? 2 * kMiB : kGiB;
  if (failure.page_size >= larger) return fits_alone ? "release some leases" : "register less";
  return fmt::format(
      "use huge pages: {} pages need up to {} times fewer entries, but transparent ones count "
      "only if every page is granted{}. {} does not help",
      format_size(larger), larger / failure.page_size, fits_alone ? "; or release some leases" : "",
      failure.device.page_entries_in_blocks
          ? "Raising the locked-memory limit"
          : "The table is the whole card's, so registering in chunks or raising the locked-memory "
            "limit");
}

std::optional<Error> out_of_page_entries(const FailedRegistration& failure) {
  const std::uint64_t total =
      saturating_add(failure.page_entries_in_use, failure.page_entries_needed);
  if (failure.code != -ENOMEM || total <= failure.device.max_page_entries) return std::nullopt;
  return Error{-ENOMEM, Cause::device_page_entries,
               fmt::format("{}: {}", subject(failure), page_table_sum(failure)),
               fewer_page_entries(failure)};
}

std::optional<Error> too_many_writable_pages(const FailedRegistration& failure) {
  const std::uint64_t limit = failure.device.max_remote_write_pages;
  if (failure.code != -E2BIG || limit == kUnlimited) return std::nullopt;
  return Error{
      -E2BIG, Cause::region_too_large,
      fmt::format("{}: it has {} pages of {}, and the {} allows {} in a region with remote_write",
                  subject(failure), grouped(pages_in(failure.range, PageSize{failure.page_size})),
                  format_size(failure.page_size), failure.device.model ? "modelled card" : "card",
                  grouped(limit)),
      fmt::format("use huge pages, or register at most {} at a time",
                  format_size(saturating_multiply(limit, failure.page_size)))};
}

std::string raise_memlock(const Memlock& memlock, std::uint64_t needed) {
  return fmt::format(
      "raise the locked-memory limit to at least {}: ulimit -l {}{} (systemd: "
      "LimitMEMLOCK=infinity; Docker: --ulimit memlock=-1), or pin less at a time",
      format_size(needed), divide_up(needed, kKiB),
      needed > memlock.hard_limit ? ", after raising the hard limit in /etc/security/limits.conf"
                                  : "");
}

// The kernel charges each registration in full, even over pages that are pinned already, so the
// comparison is with VmPin and not with distinct bytes.
std::optional<Error> over_memlock(const FailedRegistration& failure) {
  const Memlock& memlock = failure.memlock;
  const bool refused = failure.code == -ENOMEM || (failure.code == -EPERM && memlock.limit == 0);
  if (!refused || failure.device.charge == MemlockCharge::none || memlock.exempt() ||
      memlock.limit == kUnlimited) {
    return std::nullopt;
  }
  const std::uint64_t wanted = saturating_add(failure.range.size(), failure.other_bytes);
  const std::uint64_t needed = saturating_add(memlock.pinned, wanted);
  const std::string numbers = fmt::format(
      "{}: it needs {} of locked memory, this process has {} pinned, and the limit "
      "(RLIMIT_MEMLOCK) is {}",
      subject(failure), format_size(wanted), format_size(memlock.pinned),
      format_size(memlock.limit));
  // io_uring's rings count too, and no file shows that counter.
  const bool per_user = failure.device.charge == MemlockCharge::user;
  const std::uint64_t rings = per_user ? kMiB : 0;
  if (needed > memlock.limit) {
    return Error{failure.code, Cause::memlock_limit, numbers,
                 raise_memlock(memlock, saturating_add(needed, rings))};
  }
  // What follows is a guess, which gives way to a page table that is known to be full.
  if (!per_user || out_of_page_entries(failure)) return std::nullopt;
  return Error{failure.code, Cause::memlock_limit,
               numbers +
                   "; most likely the rest went to rings, to whole huge pages, or to this user's "
                   "other processes, which io_uring charges to the same limit",
               raise_memlock(memlock, saturating_add(memlock.limit, wanted + rings))};
}

std::string doubt(const FailedRegistration& failure, bool shortage) {
  constexpr const char* kNoCause = "the evidence does not single out a cause";
  if (!shortage) return kNoCause;
  if (failure.device.max_page_entries == kUnlimited) {
    return fmt::format("the device's region count or page table may be full, but {}", kNoCause);
  }
  return fmt::format("the page table has room ({}), and {}", page_table_sum(failure), kNoCause);
}

Error undecided(const FailedRegistration& failure) {
  const bool shortage = failure.code == -ENOMEM || failure.code == -EAGAIN;
  return {failure.code, Cause::unknown,
          fmt::format("{} for {}: {}, with {} in use and {} pinned; {}", subject(failure),
                      format_rights(failure.rights.access()), describe_errno(failure.code),
                      counted(failure.regions_in_use, "region", "regions"),
                      format_size(failure.memlock.pinned), doubt(failure, shortage)),
          shortage ? "hold fewer leases at once, or use huge pages; the kernel log may say more"
                   : "look in the kernel log (dmesg) for the driver's reason"};
}

}  // namespace

Error explain(const FailedRegistration& failure) {
  for (const auto test : {bad_memory, cut_huge_page, out_of_regions, over_memlock,
                          out_of_page_entries, too_many_writable_pages}) {
    if (auto error = test(failure)) return *error;
  }
  return undecided(failure);
}

Error region_too_large(const DeviceTraits& device, std::uint64_t length) {
  return {-E2BIG, Cause::region_too_large,
          fmt::format("{} ({} bytes) does not fit under one key: the largest region on {} is {}",
                      format_size(length), length, printable(device.name),
                      format_size(device.max_region_bytes)),
          fmt::format("pass RDMAPIN_SPLIT and walk the {} keys with rdmapin_lease_segment",
                      divide_up(length, device.max_region_bytes))};
}

Error unsupported_access(const DeviceTraits& device, Rights wanted) {
  return {-EOPNOTSUPP, Cause::unsupported_access,
          fmt::format("{} cannot grant {}", printable(device.name),
                      format_rights(wanted.access() & ~device.rights.access())),
          fmt::format("ask for no more than {}", format_rights(device.rights.access()))};
}

}  // namespace rdmapin::core
