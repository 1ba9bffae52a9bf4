#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "harness/contender.hpp"
#include "harness/row.hpp"

namespace rdmapin::bench {

std::vector<Row> hit_rows();
std::vector<Row> thread_rows();
std::vector<Row> miss_rows();
std::vector<Row> footprint_rows();
std::vector<Row> arena_rows();
std::vector<Row> pool_rows();

std::vector<std::size_t> allowed_processors();
// Uses a microsecond, by a thread on each processor, within one window shared by all.
double rate(Contender& contender, const Uses& batch, std::span<const std::size_t> processors,
            double seconds);

// A row's caches are all alive at once, and io_uring charges them to one limit.
constexpr std::size_t kCachesInARow = 5;
// Room beyond a row's own entries, for the proof of invalidation.
constexpr std::size_t kSpareRegions = 16;

// Entries of one size, a page apart so that UCX does not merge them.
struct Layout {
  std::size_t entries;
  std::size_t entry_bytes;

  std::size_t stride() const;
  std::size_t span() const { return entries * stride(); }
  std::size_t pinned() const { return entries * entry_bytes; }
  std::vector<std::uint32_t> offsets() const;
  // Faults the entries in, so that no contender pays for that.
  void touch(std::byte* base) const;
};

}  // namespace rdmapin::bench
