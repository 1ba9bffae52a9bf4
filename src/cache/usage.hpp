#pragma once

#include <cstdint>

namespace rdmapin::core {

// What entries take up on each device; also a limit on that.
struct Usage {
  std::uint64_t regions = 0;
  std::uint64_t bytes = 0;
  std::uint64_t page_entries = 0;

  constexpr bool fits(const Usage& limit) const {
    return regions <= limit.regions && bytes <= limit.bytes && page_entries <= limit.page_entries;
  }
  constexpr Usage& operator+=(const Usage& other) {
    regions += other.regions;
    bytes += other.bytes;
    page_entries += other.page_entries;
    return *this;
  }
  // Stops at zero.
  constexpr Usage& operator-=(const Usage& other) {
    regions -= regions < other.regions ? regions : other.regions;
    bytes -= bytes < other.bytes ? bytes : other.bytes;
    page_entries -= page_entries < other.page_entries ? page_entries : other.page_entries;
    return *this;
  }
};

}  // namespace rdmapin::core
