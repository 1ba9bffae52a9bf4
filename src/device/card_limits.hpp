// What the modelled cards allow, as plain data. docs/devices.md gives each figure's source.
#pragma once

#include <cstdint>

#include "base/range.hpp"
#include "base/rights.hpp"
#include "base/units.hpp"

namespace rdmapin::core {

struct CardLimits {
  std::uint64_t page_entries = kUnlimited;  // shared by all of the card's regions
  std::uint64_t max_region_bytes = kUnlimited;
  std::uint64_t max_regions = kUnlimited;
  std::uint64_t remote_write_pages = kUnlimited;  // in one region that peers may write
  // If not 0, a region takes a power of two of entries, and at least this many.
  std::uint64_t smallest_block = 0;
  Rights rights = Rights::all();
};

CardLimits efa_limits();

inline constexpr unsigned kLargestLogMttsPerSeg = 7;
CardLimits mlx4_limits(std::uint64_t ram_bytes, PageSize host_page, unsigned log_mtts_per_seg);

constexpr std::uint64_t pages_in(Range range, PageSize page) {
  return range.whole_pages(page).size() / page.bytes();
}

// What one region of so many pages takes of the table.
std::uint64_t entries_for(const CardLimits& card, std::uint64_t pages);

}  // namespace rdmapin::core
