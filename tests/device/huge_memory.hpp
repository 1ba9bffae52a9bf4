#pragma once

#include <rdmapin/rdmapin.h>

#include "support/mapping.hpp"
#include "support/outcome.hpp"

namespace rdmapin::test {

inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Untouched base pages that start on a huge page's boundary.
class AlignedMapping {
 public:
  explicit AlignedMapping(std::size_t length, std::size_t alignment = kHugePage)
      : space_(length + alignment, MAP_PRIVATE | MAP_NORESERVE),
        memory_(
            space_.bytes(-reinterpret_cast<std::uintptr_t>(space_.data()) % alignment, length)) {
    protect({memory_.data() + length, space_.data() + space_.size()}, PROT_NONE);
    if (space_.data() != memory_.data()) protect({space_.data(), memory_.data()}, PROT_NONE);
  }

  Memory all() const { return memory_; }
  Memory bytes(std::size_t offset, std::size_t length) const {
    return memory_.subspan(offset, length);
  }

 private:
  Mapping space_;
  Memory memory_;
};

// Maps fresh memory over `where`. False if the kernel refuses, as it does with an empty pool.
inline bool map_over(Memory where, int flags, int file = -1) {
  return mmap(where.data(), where.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) !=
         MAP_FAILED;
}

inline rdmapin_page_info pages_of(Memory memory) {
  rdmapin_page_info info{};
  info.struct_size = sizeof info;
  must(rdmapin_query_pages(memory.data(), memory.size(), &info));
  return info;
}

// Replaces the memory with pages that are not barred from being huge. False on an old kernel.
inline bool make_collapsible(Memory memory) {
  constexpr int kCollapse = 25;
  return madvise(nullptr, 0, kCollapse) == 0 && map_over(memory, MAP_PRIVATE | MAP_ANONYMOUS);
}

}  // namespace rdmapin::test
