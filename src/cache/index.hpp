#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "cache/entry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// Finds entries by address, with no lock; changes need the cache's.
//
// Entries are sorted into levels by size. A level cuts the address space into granules, of 4 KiB,
// 16 KiB, 64 KiB and so on, and an entry is filed under each granule that it touches on the
// coarsest level whose granule is no larger than itself: five at most. One hash table, with linear
// probing, holds all levels. So a lookup costs the same for any number and size of entries, and
// overlapping entries are just neighbours in a run of slots.
//
// A lookup that races with a change may miss an entry or meet a dead one. The caller validates
// what it finds, and searches again under the lock before it registers anything.
class Index {
 public:
  static constexpr unsigned kFinestLevel = 12;  // a level is the shift that gives its granule
  static constexpr std::size_t kMostSlotsPerEntry = 5;

  Index();

  static unsigned level_for(std::uint64_t size) {
    return (static_cast<unsigned>(std::bit_width(size | 1U << kFinestLevel)) - 1) & ~1U;
  }

  struct Candidate {
    const Summary* summary = nullptr;
    Extent extent;  // as it was seen
  };

  // How far a lookup goes. The first place is right nearly always, and code without the loop needs
  // fewer registers.
  enum class Search : std::uint8_t { first_place, whole_run };

  // Looks for an entry filed under the address on one level whose summary covers the request.
  template <Search How>
  bool find(std::uint64_t addr, std::uint64_t length, unsigned level, Candidate& found) const {
    const Table table{table_.load(std::memory_order_acquire)};
    std::size_t at = table.home(hash_of(addr >> level));
    if constexpr (How == Search::whole_run) {
      for (; read(table[at], found); at = table.after(at)) {
        if (found.extent.covers(addr, length)) return true;
      }
      return false;
    }
    const Slot* const home = &table[at];
    if (!read(*home, found)) [[unlikely]] {
      return false;
    }
    // A granule often holds the start of one entry, then the end of another. Which of the two is
    // wanted cannot be predicted, so this step is arithmetic and not a branch.
    if (level != kFinestLevel && !read(home[addr < found.extent.begin() ? 1 : 0], found))
        [[unlikely]] {
      return false;
    }
    return found.extent.covers(addr, length);
  }

  // Calls `visit` for the entries that may contain the address, finest level first, until it
  // returns true. Levels whose entries are all smaller than `size` are skipped.
  template <class Visit>
  bool any_near(std::uint64_t addr, std::uint64_t size, Visit visit) const {
    const unsigned finest = level_for(size);
    std::uint64_t levels = levels_.load(std::memory_order_relaxed) >> finest << finest;
    for (; levels != 0; levels &= levels - 1) {
      if (any_under(addr >> std::countr_zero(levels), visit)) return true;
    }
    return false;
  }

  // Calls `visit`, which must not change the index, once for each entry that overlaps the range.
  template <class Visit>
  void for_each_overlapping(Range range, Visit visit) const {
    for (std::uint64_t levels = levels_; levels != 0; levels &= levels - 1) {
      const auto level = static_cast<unsigned>(std::countr_zero(levels));
      for (std::uint64_t at = range.begin >> level; at <= (range.end - 1) >> level; ++at) {
        any_under(at, [&](Entry& entry) {
          const Range shared = entry.range().intersection(range);
          if (!shared.empty() && shared.begin >> level == at &&
              level_for(entry.range().size()) == level) {
            visit(entry);
          }
          return false;
        });
      }
    }
  }
  // The number of lookups that for_each_overlapping would make.
  std::uint64_t granules_in(Range range) const;

  // Needs room: see has_room.
  void insert(Entry& entry);
  void erase(const Entry& entry);

  bool has_room(std::size_t entries) const;
  // The size of the table to allocate, outside the lock, or 0 if it is as large as it gets.
  std::size_t next_bytes() const;
  // Moves into `larger`, unless another thread was quicker. Returns the table that it left, which
  // lookups may still be reading: it may be discarded, but stays mapped.
  const ZeroPages* grow(ZeroPages& larger);

 private:
  // A slot is the address of an entry's summary, with the top of its hash in the bits that the
  // address leaves free. That places a slot, and rules most out, without touching the entry.
  using Slot = std::atomic<std::uint64_t>;
  static constexpr int kHashBits = std::popcount(~Summary::kAddressBits);
  static constexpr int kFirstTableBits = 9;

  // The slots' address and the hash's shift in one word, so that a lookup gets a matching pair.
  class Table {
   public:
    explicit Table(std::uint64_t word) : word_(word) {}
    Slot& operator[](std::size_t at) const { return reinterpret_cast<Slot*>(word_ & ~63UL)[at]; }
    std::size_t home(std::uint64_t hash) const { return hash >> (word_ & 63); }
    std::size_t mask() const { return home(~0UL); }
    std::size_t after(std::size_t at) const { return (at + 1) & mask(); }

   private:
    std::uint64_t word_;
  };

  // Multiplying by 2^64 / phi spreads evenly spaced buffers with almost no collisions.
  static std::uint64_t hash_of(std::uint64_t granule) { return granule * 0x9e37'79b9'7f4a'7c15; }
  static bool read(const Slot& slot, Candidate& found) {
    found.summary = summary_in(slot.load(std::memory_order_acquire));
    if (found.summary == nullptr) return false;
    found.extent = found.summary->extent.load(std::memory_order_relaxed);
    return true;
  }
  // The free bits are the top 16 and the lowest 5.
  static std::uint64_t tag_of(std::uint64_t hash) { return hash >> 48 << 48 | (hash >> 43 & 0x1f); }
  static std::uint64_t hash_in(std::uint64_t slot) {
    return slot >> 48 << 48 | (slot & 0x1f) << 43;
  }
  static std::uint64_t slot_for(const Entry& entry, std::uint64_t granule) {
    return reinterpret_cast<std::uint64_t>(&entry.summary) | tag_of(hash_of(granule));
  }

  template <class Visit>
  bool any_under(std::uint64_t granule, Visit&& visit) const {
    const Table table{table_.load(std::memory_order_acquire)};
    const std::uint64_t hash = hash_of(granule);
    for (std::size_t at = table.home(hash);; at = table.after(at)) {
      const std::uint64_t slot = table[at].load(std::memory_order_acquire);
      if (slot == 0) return false;
      if ((slot & ~Summary::kAddressBits) == tag_of(hash) && visit(*entry_of(summary_in(slot)))) {
        return true;
      }
    }
  }

  static void place(Table table, std::uint64_t slot, bool in_front);
  static void remove(Table table, std::uint64_t slot);
  // With an empty slot at the end, so that find may step past the last one.
  static std::size_t bytes_for(std::size_t slots) { return (slots + 1) * sizeof(Slot); }
  std::size_t capacity() const { return std::size_t{1} << (kFirstTableBits + current_); }

  std::atomic<std::uint64_t> table_{0};
  std::atomic<std::uint64_t> levels_{0};  // a bit for each level that has entries

  alignas(64) std::size_t used_ = 0;
  std::size_t current_ = 0;
  std::array<std::uint32_t, 64> entries_on_level_{};
  std::array<ZeroPages, kHashBits - kFirstTableBits + 1> tables_;
};

}  // namespace rdmapin::core
