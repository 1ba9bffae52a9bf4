// Faults in what lies at the address.
#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"
#include "diagnose/huge_pages.hpp"
#include "diagnose/inquiry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

using enum Confidence;

constexpr const char* kNotSeen = "the mappings are not known";

// On-demand paging pins nothing, so it looks at no mapping until the card does.
bool mappings_matter(const Inquiry& inquiry) { return !inquiry.asks_for(kAccessOnDemand); }
bool mappings_known(const Inquiry& inquiry) { return inquiry.evidence.mappings && inquiry.range(); }

Range part_of(const Inquiry& inquiry, const Mapping& mapping) {
  return mapping.range.intersection(inquiry.range().value_or(mapping.range));
}

std::string place(const Inquiry& inquiry, const Mapping& mapping) {
  const Range part = part_of(inquiry, mapping);
  return fmt::format("{:#x}-{:#x}", part.begin, part.end);
}

std::span<const MappingEvidence> mappings_of(const Inquiry& inquiry) {
  if (!inquiry.evidence.mappings) return {};
  return *inquiry.evidence.mappings;
}

bool inaccessible(const Mapping& mapping) { return !mapping.readable && !mapping.writable; }
bool on_huge_pages(const Mapping& mapping) { return mapping.page_size > base_page().bytes(); }

bool has_flag(const MappingEvidence& entry, std::string_view flag) {
  if (!entry.vm_flags) return false;
  const auto flags = split(*entry.vm_flags, " ");
  return std::ranges::find(flags, flag) != flags.end();
}

// GPU runtimes give device memory addresses that the processor cannot use.
bool may_be_gpu_reservation(const Evidence& evidence, const Mapping& mapping) {
  return inaccessible(mapping) && evidence.gpu_driver_mapped.value_or(evidence.hints.gpu);
}

bool asks_to_write(const Inquiry& inquiry) {
  return inquiry.asks_for(RDMAPIN_LOCAL_WRITE | RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_ATOMIC |
                          kAccessBindWindows);
}

bool always_pins_for_write(const Inquiry& inquiry) {
  return inquiry.traits() != nullptr && inquiry.traits()->always_pins_for_write;
}

std::string file_remedy(const Inquiry& inquiry, bool reading_would_do) {
  const auto& device = inquiry.evidence.device;
  const bool known = device && device->on_demand_paging.has_value();
  const std::string otherwise = fmt::format(
      "{}keep the buffer in anonymous memory, tmpfs or hugetlbfs and copy it to the file",
      reading_would_do ? "ask for no write right, or " : "");
  if (known && device->on_demand_paging == true) {
    return fmt::format(
        "this device has on-demand paging: register with IBV_ACCESS_ON_DEMAND. Otherwise {}",
        otherwise);
  }
  return fmt::format("{}. On-demand paging would avoid this, {}", otherwise,
                     known ? "but this device does not have it" : "on a device that has it");
}

void check_file_end(Inquiry& inquiry, const MappingEvidence& entry) {
  const Mapping& mapping = entry.mapping;
  if (!entry.file_size || !inquiry.fits({EFAULT})) return;
  const PageSize page = on_huge_pages(mapping) ? PageSize{mapping.page_size} : base_page();
  const std::uint64_t needed =
      saturating_add(entry.file_offset, part_of(inquiry, mapping).end - mapping.range.begin);
  const std::uint64_t rounded = page.round_up(needed).value_or(kUnlimited);
  if (rounded <= page.round_up(*entry.file_size).value_or(kUnlimited)) return;
  inquiry.add(
      on_huge_pages(mapping) ? Cause::hugepage_pool_short : Cause::file_backed_memory, shown,
      fmt::format("the file {} has a size of {}, and the range reaches {} into it",
                  quote(mapping.name), format_size(*entry.file_size), format_size(needed)),
      fmt::format("make the file {} bytes long (ftruncate), and find what shortened it", rounded));
}

void check_file_kind(Inquiry& inquiry, const MappingEvidence& entry) {
  const Mapping& mapping = entry.mapping;
  if (mapping.inode == 0 || on_huge_pages(mapping) || is_gpu_file(mapping.name)) return;
  const std::string filesystem = entry.filesystem.value_or("");
  for (const char* in_memory : {"tmpfs", "devtmpfs", "ramfs", "rootfs", "hugetlbfs"}) {
    if (filesystem == in_memory) return;
  }
  const std::string file = fmt::format("{}{}{}", quote(mapping.name),
                                       filesystem.empty() ? "" : " on ", printable(filesystem));
  const bool by_device = always_pins_for_write(inquiry);
  if (entry.dax && inquiry.fits({EOPNOTSUPP})) {
    inquiry.add(
        Cause::file_backed_memory, shown,
        fmt::format("{} maps {} with DAX, which cannot stay pinned", place(inquiry, mapping), file),
        file_remedy(inquiry, false));
  } else if (by_device && inquiry.code == EOPNOTSUPP) {
    inquiry.add(Cause::file_backed_memory, shown,
                fmt::format("{} maps {}, and io_uring takes no file mapping before Linux 6.5",
                            place(inquiry, mapping), file),
                file_remedy(inquiry, false));
  } else if (mapping.shared && mapping.writable && inquiry.fits({EFAULT}) &&
             (by_device || asks_to_write(inquiry) || !inquiry.evidence.access)) {
    const bool proven = entry.filesystem && (by_device || inquiry.evidence.access);
    inquiry.add(Cause::file_backed_memory, proven ? shown : likely,
                fmt::format("{} is a writable shared mapping of {}, which Linux 6.5 and later will "
                            "not pin for writing",
                            place(inquiry, mapping), file),
                file_remedy(inquiry, !by_device));
  }
}

bool is_device_mapping(const MappingEvidence& entry) {
  return !is_gpu_file(entry.mapping.name) && (has_flag(entry, "io") || has_flag(entry, "pf") ||
                                              entry.mapping.name == "/secretmem (deleted)");
}

}  // namespace

void check_holes(Inquiry& inquiry) {
  if (!mappings_matter(inquiry)) return;
  const auto range = inquiry.range();
  if (!range || !inquiry.evidence.mappings) {
    if (!inquiry.fits({EFAULT})) return;
    if (inquiry.evidence.address == 0U) {
      inquiry.add(Cause::unmapped_memory, likely, "the address is NULL",
                  "check the result of the allocation");
    }
    inquiry.add(Cause::unmapped_memory, possible, kNotSeen);
    return;
  }
  std::vector<Mapping> mappings;
  for (const MappingEvidence& entry : mappings_of(inquiry)) mappings.push_back(entry.mapping);
  // Whatever the errno: fork protection turns a hole's EFAULT into ENOMEM.
  if (const auto hole = first_hole(*range, mappings)) {
    inquiry.add(Cause::unmapped_memory, shown,
                fmt::format("nothing is mapped at {:#x}-{:#x}", hole->begin, hole->end));
  } else if (inquiry.fits({EFAULT})) {
    inquiry.rule_out(Cause::unmapped_memory, "the whole range is mapped");
  }
}

void check_huge_page_cut(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({EINVAL}) || !mappings_matter(inquiry)) return;
  const auto range = inquiry.range();
  const auto clear = [&](const char* why) { inquiry.rule_out(Cause::hugepage_alignment, why); };
  if (evidence.fork_protection == false)
    return clear("fork protection cannot have cut a huge page");
  if (evidence.huge_pages_safe && mappings_of(inquiry).size() <= 1) {
    return clear("fork protection is rounded to whole huge pages here");
  }
  for (const MappingEvidence& entry : mappings_of(inquiry)) {
    const Mapping& mapping = entry.mapping;
    if (!on_huge_pages(mapping)) continue;
    const Range part = part_of(inquiry, mapping).whole_pages(base_page());
    const Range whole = part.whole_pages(PageSize{mapping.page_size});
    if (whole == part) continue;
    return inquiry.add(
        Cause::hugepage_alignment, evidence.fork_protection == true ? shown : likely,
        fmt::format("it covers only part of a {} huge page, which libibverbs' fork protection "
                    "cannot do",
                    format_size(mapping.page_size)),
        fmt::format(
            "register the whole of {:#x}-{:#x}, or start the program with "
            "RDMAV_HUGEPAGES_SAFE=1. Do not retry as it is: that succeeds with no protection",
            whole.begin, whole.end));
  }
  if (mappings_known(inquiry)) return clear("it cuts no reserved huge page");

  const bool larger_pages = evidence.page_size.value_or(0) > base_page().bytes();
  const PageSize page{larger_pages ? *evidence.page_size : 2 * kMiB};
  const Range pages =
      range.value_or(Range{0, evidence.length.value_or(0)}).whole_pages(base_page());
  const bool cuts = pages != pages.whole_pages(page);
  if (cuts) {
    inquiry.add(Cause::hugepage_alignment,
                evidence.hints.huge_pages || larger_pages ? likely : possible,
                fmt::format("it does not start and end on a {} boundary, which fork protection "
                            "needs on reserved huge pages",
                            format_size(page.bytes())));
  } else {
    inquiry.add(Cause::hugepage_alignment,
                evidence.hints.huge_pages && inquiry.code == EINVAL ? likely : possible,
                "fork protection may have cut a reserved huge page");
  }
}

void check_gpu_memory(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({EFAULT, EACCES})) {
    // A peer-memory driver that has no aperture left, or no dma-buf support, gives other errnos.
    if (evidence.hints.gpu) inquiry.add(Cause::gpu_memory, possible, "a GPU is involved");
    return;
  }
  for (const MappingEvidence& entry : mappings_of(inquiry)) {
    const Mapping& mapping = entry.mapping;
    if (is_gpu_file(mapping.name)) {
      inquiry.add(Cause::gpu_memory, shown,
                  fmt::format("{} belongs to the GPU driver ({})", place(inquiry, mapping),
                              quote(mapping.name)));
    } else if (may_be_gpu_reservation(evidence, mapping)) {
      inquiry.add(Cause::gpu_memory, likely,
                  fmt::format("{} is reserved with no access in a process that uses a GPU, as "
                              "device memory is",
                              place(inquiry, mapping)));
    }
  }
  if (evidence.gpu_driver_mapped == false) {
    inquiry.rule_out(Cause::gpu_memory, "no GPU driver is mapped in the process");
  } else if (mappings_known(inquiry) && !mappings_of(inquiry).empty()) {
    inquiry.rule_out(Cause::gpu_memory, "no mapping in the range is a GPU's");
  } else if (evidence.hints.gpu) {
    inquiry.add(Cause::gpu_memory, likely, "a GPU is involved");
  } else {
    inquiry.add(Cause::gpu_memory, possible, "the address may be a GPU's");
  }
}

void check_protection(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({EFAULT, EACCES}) || !mappings_matter(inquiry)) return;
  const bool by_device = always_pins_for_write(inquiry);
  for (const MappingEvidence& entry : mappings_of(inquiry)) {
    const Mapping& mapping = entry.mapping;
    const std::string where = place(inquiry, mapping);
    if (is_gpu_file(mapping.name)) continue;
    if (is_device_mapping(entry)) {
      inquiry.add(Cause::device_mapping, shown,
                  fmt::format("{} maps {}, which has no ordinary pages to pin", where,
                              quote(mapping.name)));
    } else if (inaccessible(mapping)) {
      inquiry.add(Cause::unmapped_memory,
                  may_be_gpu_reservation(evidence, mapping) ? possible : shown,
                  fmt::format("{} is mapped with no access (PROT_NONE)", where),
                  fmt::format("{}; mprotect a reservation before registering it",
                              remedy_for(Cause::unmapped_memory)));
    } else if (mapping.writable) {
      continue;
    } else if (asks_to_write(inquiry) || by_device) {
      inquiry.add(Cause::read_only_memory, shown,
                  fmt::format("{} is read-only, and {}", where,
                              asks_to_write(inquiry)
                                  ? format_rights(evidence.access.value_or(0)) + " was asked for"
                                  : "this device pins for writing whatever is asked for"),
                  by_device ? "copy the data to writable memory, or mprotect it writable" : "");
    } else {
      inquiry.add(Cause::read_only_memory, possible,
                  fmt::format("{} is read-only, and some drivers and kernels before 6.2 pin for "
                              "writing whatever is asked for",
                              where),
                  "copy the data to writable memory, or mprotect it writable");
    }
  }
  if (mappings_known(inquiry)) {
    inquiry.rule_out(Cause::read_only_memory, "no part of the range is read-only");
  } else if (!evidence.access || asks_to_write(inquiry)) {
    inquiry.add(Cause::read_only_memory, possible, kNotSeen);
  }
}

void check_files(Inquiry& inquiry) {
  if (!inquiry.fits({EFAULT, EOPNOTSUPP}) || !mappings_matter(inquiry)) return;
  for (const MappingEvidence& entry : mappings_of(inquiry)) {
    if (is_device_mapping(entry)) continue;
    check_file_end(inquiry, entry);
    check_file_kind(inquiry, entry);
  }
  if (mappings_known(inquiry)) {
    inquiry.rule_out(Cause::file_backed_memory, "no file mapping in the range bars pinning");
  } else {
    const bool hinted = inquiry.evidence.hints.file_backed;
    inquiry.add(Cause::file_backed_memory, hinted ? likely : possible,
                hinted ? "the memory seems to be a mapped file" : kNotSeen,
                file_remedy(inquiry, inquiry.code != EOPNOTSUPP));
  }
}

void check_huge_page_supply(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!inquiry.fits({EFAULT, ENOMEM})) return;
  for (const HugePageShortage& need : evidence.huge_pages) {
    const HugePagePool& pool = need.pool;
    const std::uint64_t pages = need.pages();
    const bool barred = saturating_multiply(pages, pool.page.bytes()) > need.cgroup.room;
    if (!barred && pages <= pool.available()) continue;
    // The kernel may add pages on demand, but does not promise to.
    const bool could_grow = !barred && pages <= saturating_add(pool.available(), pool.on_demand);
    Error error = explain_shortage(need);
    inquiry.add(Cause::hugepage_pool_short, could_grow ? likely : shown, std::move(error.message),
                std::move(error.remedy));
  }
  const bool on_reserved = std::ranges::any_of(
      mappings_of(inquiry), [](const auto& entry) { return on_huge_pages(entry.mapping); });
  if (!evidence.huge_pages.empty()) {
    const HugePageShortage& need = evidence.huge_pages.front();
    inquiry.rule_out(Cause::hugepage_pool_short,
                     fmt::format("{} still to be found, the pool has {} available, and the cgroup "
                                 "has room",
                                 counted(need.pages(), "huge page is", "huge pages are"),
                                 grouped(need.pool.available())));
  } else if (inquiry.code == ENOMEM) {
    // Pinning says EFAULT when a pool is empty. It is mapping that says ENOMEM.
    if (evidence.hints.huge_pages) {
      inquiry.add(Cause::hugepage_pool_short, possible, "huge pages are involved");
    }
  } else if (mappings_known(inquiry) && !on_reserved) {
    inquiry.rule_out(Cause::hugepage_pool_short, "the range has no reserved huge pages");
  } else {
    const bool hinted = (on_reserved || evidence.hints.huge_pages) && inquiry.code == EFAULT;
    inquiry.add(Cause::hugepage_pool_short, hinted ? likely : possible,
                hinted ? "huge pages are involved, and pinning finds them only now" : kNotSeen);
  }
}

}  // namespace rdmapin::core
