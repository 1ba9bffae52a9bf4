#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/range.hpp"
#include "os/mappings.hpp"

namespace rdmapin::core {

// The pages behind a range of this process, as the kernel reports them.
struct BackingPages {
  PageSize smallest;  // a page that is absent counts as a base page, unless it is reserved
  std::uint64_t huge_bytes = 0;  // of the range, on reserved or transparent huge pages
  bool reserved = false;         // all of it comes from a huge-page pool
};

// A few system calls from Linux 6.7. Before that it reads smaps, which is slow, and which tells
// the transparent huge pages of a whole mapping only: part of a mapping then gets a lower bound.
BackingPages measure_backing(Range range);

// As MappingTable::overlapping, with page_size set on every kernel.
std::optional<std::vector<Mapping>> mappings_with_page_sizes(Range range);

PageSize transparent_huge_page();

// The whole pages that lie inside the range.
constexpr Range pages_inside(Range range, PageSize page) {
  const std::uint64_t end = page.round_down(range.end);
  return {std::min(page.round_up(range.begin).value_or(end), end), end};
}

}  // namespace rdmapin::core
