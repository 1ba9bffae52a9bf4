#pragma once

#include <rdmapin/arena.h>

#include <cstdint>

#include "os/backing_pages.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// One of RDMAPIN_PAGES_*, other than AUTO.
struct PageKind {
  std::uint32_t id;
  PageSize page;

  static PageKind of(std::uint32_t id) {
    if (id == RDMAPIN_PAGES_1G) return {id, PageSize{kGiB}};
    if (id == RDMAPIN_PAGES_2M) return {id, PageSize{2 * kMiB}};
    return {id, id == RDMAPIN_PAGES_THP ? transparent_huge_page() : base_page()};
  }

  bool reserved() const { return id == RDMAPIN_PAGES_2M || id == RDMAPIN_PAGES_1G; }
  bool transparent() const { return id == RDMAPIN_PAGES_THP; }
  std::uint64_t padded(std::uint64_t size) const {
    return page.round_up(size).value_or(kUnlimited);
  }
};

inline std::uint32_t kind_of(const BackingPages& backing) {
  if (!backing.reserved) return backing.huge_bytes != 0 ? RDMAPIN_PAGES_THP : RDMAPIN_PAGES_4K;
  return backing.smallest.bytes() >= kGiB ? RDMAPIN_PAGES_1G : RDMAPIN_PAGES_2M;
}

}  // namespace rdmapin::core
