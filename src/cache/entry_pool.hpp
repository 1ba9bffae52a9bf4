#pragma once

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

  // The size of the slab that is needed before the next take, or 0.
  std::size_t shortage() const {
    if (!free_.empty() || unused_ != slab_end_) return 0;
    return slabs_.empty() ? kFirstSlab : std::min(2 * slabs_.back().size(), kLargestSlab);
  }
  static Slab allocate(std::size_t bytes) {
    Slab slab;
    slab.emplace_back(bytes, ZeroPages::Use::dense);
    return slab;
  }
  // Leaves the slab with the caller if another thread was quicker.
  void adopt(Slab& slab) {
    if (shortage() == 0) return;
    slabs_.splice(slabs_.end(), slab);
    unused_ = slabs_.back().as<Entry>();
    slab_end_ = unused_ + slabs_.back().size() / sizeof(Entry);
  }

  Entry& take() {
    if (Entry* used = free_.pop()) return *used;
    auto* const fresh = new (unused_++) Entry;
    new (&fresh->hot()) Entry::Hot;
    fresh->hot().stamp_index = static_cast<std::uint32_t>(made_++ % stamp_count_);
    // A slab is runs of entries, each followed by the run of their hot parts.
    constexpr std::size_t kRun = Entry::kHotDistance / sizeof(Entry);
    if (made_ % kRun == 0) unused_ += kRun;
    return *fresh;
  }
  // Its key table must be gone already: freeing is not allowed here.
  void give_back(Entry& entry) {
    entry.phase.store(Entry::Phase::free, std::memory_order_relaxed);
    free_.push(entry);
  }

 private:
  static constexpr std::size_t kFirstSlab = 2 * Entry::kHotDistance;
  static constexpr std::size_t kLargestSlab = 2 * kMiB;

  const std::size_t stamp_count_;
  std::list<ZeroPages> slabs_;
  IntrusiveList<Entry> free_;
  Entry* unused_ = nullptr;
  Entry* slab_end_ = nullptr;
  std::size_t made_ = 0;
};

}  // namespace rdmapin::core
