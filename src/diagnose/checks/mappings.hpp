// What the checks of memory ask about the mappings in the evidence.
#pragma once

#include <fmt/core.h>

#include "base/text.hpp"
#include "diagnose/checks/inquiry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

inline constexpr const char* kNotSeen = "the mappings are not known";

// On-demand paging pins nothing, so it looks at no mapping until the card does.
inline bool mappings_matter(const Inquiry& inquiry) { return !inquiry.asks_for(kAccessOnDemand); }
inline bool mappings_known(const Inquiry& inquiry) {
  return inquiry.evidence.mappings && inquiry.range();
}

inline Range part_of(const Inquiry& inquiry, const Mapping& mapping) {
  return mapping.range.intersection(inquiry.range().value_or(mapping.range));
}

inline std::string place(const Inquiry& inquiry, const Mapping& mapping) {
  const Range part = part_of(inquiry, mapping);
  return fmt::format("{:#x}-{:#x}", part.begin, part.end);
}

inline std::span<const MappingEvidence> mappings_of(const Inquiry& inquiry) {
  if (!inquiry.evidence.mappings) return {};
  return *inquiry.evidence.mappings;
}

inline bool on_huge_pages(const Mapping& mapping) {
  return mapping.page_size > base_page().bytes();
}

inline bool has_flag(const MappingEvidence& entry, std::string_view flag) {
  if (!entry.vm_flags) return false;
  const auto flags = split(*entry.vm_flags, " ");
  return std::ranges::find(flags, flag) != flags.end();
}

inline bool asks_to_write(const Inquiry& inquiry) {
  return inquiry.asks_for(RDMAPIN_LOCAL_WRITE | RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_ATOMIC |
                          kAccessBindWindows);
}

inline bool always_pins_for_write(const Inquiry& inquiry) {
  return inquiry.traits() != nullptr && inquiry.traits()->always_pins_for_write;
}

inline bool is_device_mapping(const MappingEvidence& entry) {
  return !is_gpu_file(entry.mapping.name) && (has_flag(entry, "io") || has_flag(entry, "pf") ||
                                              entry.mapping.name == "/secretmem (deleted)");
}

}  // namespace rdmapin::core
