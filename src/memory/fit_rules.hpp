// The rules by which an arena is sized. Plans follow them too.
#pragma once

#include "memory/page_kind.hpp"
#include "os/huge_pages.hpp"

namespace rdmapin::core {

// A huge page is pinned, and charged, whole.
inline bool pads_too_much(const PageKind& kind, std::uint64_t size) {
  return kind.id != RDMAPIN_PAGES_4K && kind.padded(size) - size > size / 16;
}

// Page tables and a driver's lists of pinned pages come on top.
constexpr std::uint64_t with_tables(std::uint64_t bytes) {
  return saturating_add(bytes, bytes / 64);
}

// What is promised may be promised to that very mount, by its min_size option.
inline std::uint64_t pool_supply(const HugePagePool& pool, bool through_mount) {
  return saturating_add(through_mount ? pool.free : pool.available(), pool.on_demand);
}

}  // namespace rdmapin::core
