#pragma once

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"

namespace rdmapin::core {

// The addresses [begin, end).
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  // A length that would wrap ends at the top of the address space instead.
  static Range of(const void* addr, std::uint64_t length) {
    const auto start = reinterpret_cast<std::uint64_t>(addr);
    return {start, saturating_add(start, length)};
  }
  static constexpr Range everything() { return {0, kUnlimited}; }

  void* pointer() const { return reinterpret_cast<void*>(begin); }
  constexpr std::uint64_t size() const { return end - begin; }
  constexpr bool empty() const { return begin >= end; }
  constexpr bool contains(std::uint64_t addr) const { return begin <= addr && addr < end; }
  constexpr bool covers(Range other) const { return begin <= other.begin && other.end <= end; }
  constexpr bool overlaps(Range other) const { return !intersection(other).empty(); }
  constexpr Range intersection(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  constexpr Range whole_pages(PageSize page) const {
    return {page.round_down(begin), page.round_up(end).value_or(kUnlimited)};
  }
  constexpr bool operator==(const Range&) const = default;
};

}  // namespace rdmapin::core
