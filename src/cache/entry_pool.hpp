#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <list>

#include "base/intrusive_list.hpp"
#include "cache/entry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// Memory for entries, kept until the cache is destroyed. Growth takes two steps, so that the
// allocation happens outside the cache's lock.
class EntryPool {
 public:
  using Slab = std::list<ZeroPages>;  // of one, to be spliced in

  explicit EntryPool(std::size_t stamp_count) : stamp_count_(stamp_count) {}

  // The capacity of the slab that is needed before the next take, or 0.
  std::size_t shortage() const {
    if (!free_.empty() || unused_ != slab_end_) return 0;
    return std::clamp(std::bit_ceil(made_), kFirstSlab, kLargestSlab);
  }
  static Slab allocate(std::size_t capacity) {
    Slab slab;
    ZeroPages& pages =
        slab.emplace_back(capacity * (sizeof(Summary) + sizeof(Entry)), ZeroPages::Use::aligned);
    // The header takes the place of one summary.
    new (pages.as<void>()) SlabHeader{reinterpret_cast<Entry*>(pages.as<Summary>() + capacity)};
    return slab;
  }
  // Leaves the slab with the caller if another thread was quicker.
  void adopt(Slab& slab) {
    if (shortage() == 0) return;
    slabs_.splice(slabs_.end(), slab);
    SlabHeader& header = *slabs_.back().as<SlabHeader>();
    unused_ = header.summaries();
    slab_end_ = reinterpret_cast<Summary*>(header.entries);
  }

  Entry& take() {
    if (Entry* used = free_.pop()) return *used;
    auto* const summary = new (unused_++) Summary;
    summary->stamp_index = static_cast<std::uint32_t>(made_++ % stamp_count_);
    return *new (entry_of(summary)) Entry{*summary};
  }
  // Its key table must be gone already: freeing is not allowed here.
  void give_back(Entry& entry) {
    entry.phase.store(Entry::Phase::free, std::memory_order_relaxed);
    free_.push(entry);
  }

 private:
  static constexpr std::size_t kFirstSlab = 256;
  static constexpr std::size_t kLargestSlab = SlabHeader::kAlignment / sizeof(Summary);

  const std::size_t stamp_count_;
  std::list<ZeroPages> slabs_;
  IntrusiveList<Entry> free_;
  Summary* unused_ = nullptr;
  Summary* slab_end_ = nullptr;
  std::size_t made_ = 0;
};

}  // namespace rdmapin::core
