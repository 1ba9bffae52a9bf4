#pragma once

#include <cstdint>

#include "base/range.hpp"

namespace rdmapin::core {

// The pages behind a range of this process, as the kernel reports them.
struct BackingPages {
  PageSize smallest;  // a page that is absent counts as a base page, unless it is reserved
  std::uint64_t huge_bytes = 0;  // of the range, on reserved or transparent huge pages
  bool reserved = false;         // all of it comes from a huge-page pool
};

// A few system calls from Linux 6.11. Before that it reads smaps, which is slow, and which tells
// the transparent huge pages of a whole mapping only.
BackingPages measure_backing(Range range);

PageSize transparent_huge_page();

}  // namespace rdmapin::core
