// What has run out: the process's limits, then the card's.
#include <fmt/core.h>

#include <bit>
#include <cerrno>

#include "diagnose/inquiry.hpp"
#include "diagnose/remedies.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

using enum Confidence;

// The pages that the request touches, if its length is known.
std::optional<std::uint64_t> pages_wanted(const Inquiry& inquiry, PageSize page) {
  const Evidence& evidence = inquiry.evidence;
  if (!evidence.length) return std::nullopt;
  return saturating_add(pages_in(inquiry.range().value_or(Range{0, *evidence.length}), page),
                        divide_up(evidence.other_bytes, page.bytes()));
}

std::string raise_memlock(const Evidence& evidence, std::uint64_t needed) {
  const std::uint64_t hard = evidence.memlock ? evidence.memlock->hard_limit : 0;
  return fmt::format("raise the locked-memory limit (ulimit -l){}: {}",
                     needed == kUnlimited ? "" : " to at least " + format_size(needed),
                     memlock_remedy(evidence.launcher, needed, hard));
}

// The kernel charges each registration in full, even over pages that are pinned already, so the
// comparison is with VmPin and not with distinct bytes.
void compare_with_memlock(Inquiry& inquiry, const Memlock& memlock, MemlockCharge charge) {
  const Evidence& evidence = inquiry.evidence;
  const auto pages = pages_wanted(inquiry, base_page());
  const char* const in_vain =
      memlock.has_capability ? "; CAP_IPC_LOCK does not count inside a user namespace" : "";
  if (memlock.limit == 0 && !pages) {
    return inquiry.add(Cause::memlock_limit, shown,
                       fmt::format("the limit (RLIMIT_MEMLOCK) is 0{}", in_vain),
                       raise_memlock(evidence, kUnlimited));
  }
  if (!pages) {
    return inquiry.add(
        Cause::memlock_limit, likely,
        fmt::format("the limit (RLIMIT_MEMLOCK) is {}{}", format_size(memlock.limit), in_vain),
        raise_memlock(evidence, kUnlimited));
  }
  const std::uint64_t wanted = saturating_multiply(*pages, base_page().bytes());
  const std::uint64_t needed = saturating_add(memlock.pinned, wanted);
  const std::string numbers = fmt::format(
      "it needs {} of locked memory, {}and the limit (RLIMIT_MEMLOCK) is {}{}", format_size(wanted),
      evidence.pinned_known
          ? fmt::format("this process has {} pinned, ", format_size(memlock.pinned))
          : "",
      format_size(memlock.limit), in_vain);
  // io_uring's rings count too, and no file shows that counter.
  const std::uint64_t rings = charge == MemlockCharge::user ? kMiB : 0;
  if (needed > memlock.limit) {
    inquiry.add(Cause::memlock_limit, charge == MemlockCharge::unknown ? likely : shown, numbers,
                raise_memlock(evidence, saturating_add(needed, rings)));
  } else if (!evidence.pinned_known) {
    inquiry.add(Cause::memlock_limit, likely,
                numbers + "; earlier registrations may have taken the rest",
                raise_memlock(evidence, kUnlimited));
  } else if (charge == MemlockCharge::user && !evidence.planned) {
    inquiry.add(Cause::memlock_limit, likely,
                numbers +
                    "; the rest may have gone to rings, to whole huge pages, or to this user's "
                    "other processes, which io_uring charges to the same limit",
                raise_memlock(evidence, saturating_add(memlock.limit, wanted + rings)));
  } else {
    inquiry.rule_out(Cause::memlock_limit, numbers);
  }
}

// A request set against a card's page table.
struct TableSum {
  std::uint64_t page = 0;
  std::uint64_t needed = 0;
  std::uint64_t in_use = 0;
  std::uint64_t table = kUnlimited;
  bool in_blocks = false;

  bool overflows() const { return saturating_add(in_use, needed) > table; }
};

std::string describe_need(const Evidence& evidence, const TableSum& sum) {
  return fmt::format("{} {} for {} pages{}",
                     evidence.other_regions == 0 ? "it needs" : "the whole request needs",
                     counted(sum.needed, "page entry", "page entries"), format_size(sum.page),
                     sum.in_blocks ? " (a region takes a power of two)" : "");
}

std::string fewer_page_entries(const TableSum& sum) {
  const bool releasing_helps = sum.needed <= sum.table && sum.in_use != 0;
  const std::uint64_t larger = sum.page < 2 * kMiB ? 2 * kMiB : kGiB;
  if (sum.page >= larger) return releasing_helps ? "release some leases" : "register less";
  return fmt::format(
      "use huge pages: {} pages need up to {} times fewer entries, but transparent ones count "
      "only if every page is granted{}. {} does not help",
      format_size(larger), larger / sum.page, releasing_helps ? "; or release some leases" : "",
      sum.in_blocks ? "Raising the locked-memory limit"
                    : "The table is the whole card's, so registering in chunks or raising the "
                      "locked-memory limit");
}

void compare_with_table(Inquiry& inquiry, const DeviceEvidence& device, const TableSum& sum) {
  const Evidence& evidence = inquiry.evidence;
  const std::string numbers =
      fmt::format("{}, and the {} has {}{}", describe_need(evidence, sum),
                  device.traits.model ? "modelled card" : "card", grouped(sum.table),
                  device.use_known ? fmt::format(", with {} in use", grouped(sum.in_use)) : "");
  constexpr std::uint64_t kAmple = 100;
  const std::uint64_t times = sum.table / std::max<std::uint64_t>(sum.needed + sum.in_use, 1);
  if (sum.overflows()) {
    const bool need_known = evidence.page_size || device.page_entries_needed;
    inquiry.add(Cause::device_page_entries, need_known ? shown : likely, numbers,
                fewer_page_entries(sum));
  } else if (device.use_known) {
    inquiry.rule_out(Cause::device_page_entries, numbers);
  } else if (sum.in_blocks && times >= kAmple) {
    // mlx4 sizes its table for twice the host's memory, so others can hardly have filled it.
    inquiry.rule_out(Cause::device_page_entries,
                     fmt::format("{}: {} times as many", numbers, grouped(times)));
  } else {
    inquiry.add(Cause::device_page_entries, possible,
                numbers + ", but what other registrations hold is not known",
                fewer_page_entries(sum));
  }
}

// No query gives a table's size, so only reports and the size of the request are left to go by.
void guess_at_table(Inquiry& inquiry, TableSum sum) {
  const Evidence& evidence = inquiry.evidence;
  const std::string need = describe_need(evidence, sum);
  if (evidence.hints.efa) {
    sum.table = efa_limits().page_entries;
    return inquiry.add(Cause::device_page_entries, sum.overflows() ? likely : possible,
                       fmt::format("{}, and an EFA card is reported to have about {} for all its "
                                   "regions",
                                   need, grouped(sum.table)),
                       fewer_page_entries(sum));
  }
  constexpr std::uint64_t kMany = 1U << 22;
  const bool stands_out =
      sum.needed >= kMany && inquiry.code == ENOMEM &&
      std::ranges::count(inquiry.found.ruled_out, Cause::memlock_limit, &RuledOut::cause) != 0;
  inquiry.add(Cause::device_page_entries, stands_out ? likely : possible,
              need + ", and the card does not tell how many it has", fewer_page_entries(sum));
}

}  // namespace

void check_map_count(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  // Kernels before about 5.17 say ENOMEM.
  if (!inquiry.fits({EAGAIN, ENOMEM})) return;
  if (evidence.fork_protection == false) {
    return inquiry.rule_out(Cause::map_count_limit,
                            "without fork protection, a registration splits no mapping");
  }
  if (!evidence.map_count) {
    return inquiry.add(Cause::map_count_limit, possible, "the number of mappings is not known");
  }
  const auto [mappings, limit] = *evidence.map_count;
  const std::string numbers = fmt::format("the process has {} mappings, and vm.max_map_count is {}",
                                          grouped(mappings), grouped(limit));
  // Protecting the middle of a mapping makes three of it.
  const std::uint64_t more = saturating_multiply(saturating_add(evidence.other_regions, 1), 2);
  if (saturating_add(mappings, more) <= limit) {
    return inquiry.rule_out(Cause::map_count_limit, numbers);
  }
  const bool proven = evidence.fork_protection == true || inquiry.code == EAGAIN;
  inquiry.add(
      Cause::map_count_limit, proven ? shown : likely,
      numbers + "; fork protection adds up to two for each registration",
      fmt::format("register fewer, larger ranges, or raise it: {}",
                  map_count_remedy(saturating_multiply(saturating_add(mappings, more), 2))));
}

void check_rdma_cgroup(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({EAGAIN})) return;
  if (!evidence.rdma_cgroup) {
    return inquiry.add(Cause::rdma_cgroup_limit, possible,
                       "the rdma cgroup's limits are not known");
  }
  const RdmaCgroupEvidence& group = *evidence.rdma_cgroup;
  if (group.limit == kUnlimited) {
    return inquiry.rule_out(Cause::rdma_cgroup_limit, "no rdma cgroup limit is in sight");
  }
  const std::uint64_t more = saturating_add(evidence.other_regions, 1);
  const std::string numbers =
      fmt::format("the rdma cgroup allows {} (hca_object), with {} in use and {} more needed",
                  counted(group.limit, "object", "objects"), grouped(group.objects), grouped(more));
  const std::uint64_t needed = saturating_add(group.objects, more);
  if (needed <= group.limit) return inquiry.rule_out(Cause::rdma_cgroup_limit, numbers);
  inquiry.add(Cause::rdma_cgroup_limit, shown, numbers,
              fmt::format("keep fewer regions and queues, or raise it: {}",
                          rdma_cgroup_remedy(
                              {group.device, "hca_object", group.limit, needed, group.file})));
}

void check_memlock(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({ENOMEM, EPERM})) return;
  const MemlockCharge charge =
      evidence.device ? evidence.device->traits.charge : MemlockCharge::process;
  const auto clear = [&](std::string why) {
    inquiry.rule_out(Cause::memlock_limit, std::move(why));
  };
  if (charge == MemlockCharge::none) return clear("this device locks no memory");
  if (inquiry.asks_for(kAccessOnDemand)) return clear("on-demand paging locks no memory");
  if (!evidence.memlock) {
    const bool zero = inquiry.code == EPERM;
    return inquiry.add(Cause::memlock_limit, zero ? likely : possible,
                       zero ? "EPERM is what a locked-memory limit of 0 gives"
                            : "the locked-memory limit is not known",
                       raise_memlock(evidence, kUnlimited));
  }
  const Memlock& memlock = *evidence.memlock;
  if (memlock.exempt()) return clear("CAP_IPC_LOCK lifts the limit");
  if (memlock.limit == kUnlimited) return clear("RLIMIT_MEMLOCK is unlimited");
  if (inquiry.code == EPERM && memlock.limit != 0) {
    return clear(
        fmt::format("only a limit of 0 gives EPERM, and it is {}", format_size(memlock.limit)));
  }
  compare_with_memlock(inquiry, memlock, charge);
}

void check_region_count(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({ENOMEM, ENOSPC})) return;
  const bool said_so = inquiry.code == ENOSPC;
  if (!evidence.device) {
    return inquiry.add(Cause::device_region_count, said_so ? likely : possible,
                       "the number of regions in use is not known");
  }
  const DeviceEvidence& device = *evidence.device;
  const std::uint64_t limit = device.traits.max_regions;
  const std::uint64_t more = saturating_add(evidence.other_regions, 1);
  const std::string allowed = limit != kUnlimited ? fmt::format("the device allows {}", limit)
                              : said_so           ? "the device has no more"
                                                  : "the device names no limit";
  const std::string numbers =
      fmt::format("{}{} in use, {} more needed, and {}", device.use_known ? "" : "at least ",
                  counted(device.regions_in_use, "region is", "regions are"), more, allowed);
  if (said_so || saturating_add(device.regions_in_use, more) > limit) {
    inquiry.add(Cause::device_region_count, shown, numbers,
                "release some leases, or cut small buffers from one large registered range");
  } else if (device.use_known && (limit != kUnlimited || device.traits.model)) {
    inquiry.rule_out(Cause::device_region_count, numbers);
  } else {
    inquiry.add(Cause::device_region_count, possible, numbers);
  }
}

void check_page_entries(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({ENOMEM})) return;
  const DeviceEvidence device = evidence.device.value_or(DeviceEvidence{});
  if (device.traits.charge == MemlockCharge::user && !device.traits.model) {
    return inquiry.rule_out(Cause::device_page_entries, "io_uring has no page table");
  }
  const PageSize page{evidence.page_size.value_or(base_page().bytes())};
  const bool in_blocks = device.traits.page_entries_in_blocks;
  auto needed = device.page_entries_needed;
  if (const auto pages = pages_wanted(inquiry, page); pages && !needed) {
    needed = in_blocks && *pages <= INT64_MAX ? std::bit_ceil(*pages) : *pages;
  }
  if (!needed) {
    return inquiry.add(Cause::device_page_entries, possible, "the length is not known");
  }
  const TableSum sum{page.bytes(), *needed, device.page_entries_in_use,
                     device.traits.max_page_entries, in_blocks};
  if (sum.table == kUnlimited) return guess_at_table(inquiry, sum);
  compare_with_table(inquiry, device, sum);
}

}  // namespace rdmapin::core
