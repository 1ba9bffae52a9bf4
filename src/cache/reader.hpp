#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "base/intrusive_list.hpp"
#include "cache/entry.hpp"
#include "cache/index.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// A reference to an entry: 0, or its summary's address under a ticket that tells a lease from a
// stale copy of an earlier one. Only the reader's thread fills a hold; any thread may clear it.
using Hold = std::atomic<std::uint64_t>;

inline std::uint64_t token_for(const Summary& summary, std::uint64_t ticket) {
  return reinterpret_cast<std::uint64_t>(&summary) | ticket << 48;
}
inline Entry* entry_of(std::uint64_t token) { return entry_of(summary_in(token)); }

// All that one thread's hits on one cache write: holds, a count, and when each entry was last used.
// It stays with the cache when its thread exits, and passes to the next thread with that number.
class alignas(64) Reader {
 public:
  struct Deleter {
    void operator()(Reader* reader) const;
  };
  using Owned = std::unique_ptr<Reader, Deleter>;
  static Owned make(std::size_t stamp_count);

  // Holds are used in turn, so that the next one is almost always free.
  std::uint64_t ticket() const { return hits() + other_turns_; }
  Hold& hold_for(std::uint64_t turn) const { return holds_[turn & mask_]; }
  // Moves the ticket on to a free hold. May allocate, when very many leases are out.
  Hold& free_hold() {
    while (hold_for(ticket()).load(std::memory_order_acquire) != 0) skip_hold();
    return hold_for(ticket());
  }

  // Each of these ends the turn.
  void count_hit(const Summary& summary, std::uint64_t now, std::uint64_t turn) {
    stamps()[summary.stamp_index].store(now + static_cast<std::uint16_t>(turn),
                                        std::memory_order_relaxed);
    hits_.store(hits() + 1, std::memory_order_relaxed);
  }
  void count_miss() { ++other_turns_; }

  std::uint64_t hits() const { return hits_.load(std::memory_order_relaxed); }
  std::uint64_t last_use(const Entry& entry) const {
    return stamps()[entry.summary.stamp_index].load(std::memory_order_relaxed);
  }

  // From any thread. Returns the number of holds that it looked at.
  template <class Visit>
  std::size_t for_each_held(Visit visit) const {
    std::size_t seen = scan(first_holds_, visit);
    for (const Ring* ring = rings_.load(); ring != nullptr; ring = ring->older.get()) {
      seen += scan({ring->pages.as<Hold>(), ring->pages.size() / sizeof(Hold)}, visit);
    }
    return seen;
  }

  // The level of the index that served the latest request of about this length, and is tried first.
  unsigned likely_level(std::uint64_t length) const { return levels_[magnitude(length)]; }
  void note_level(std::uint64_t length, const Entry& entry) {
    levels_[magnitude(length)] = static_cast<std::uint8_t>(Index::level_for(entry.range().size()));
  }

 private:
  // Leases point into a ring, so one that is outgrown stays.
  struct Ring {
    ZeroPages pages;
    std::unique_ptr<Ring> older;
  };

  explicit Reader(ZeroPages storage) : storage_(std::move(storage)) {
    holds_ = first_holds_.data();
    for (unsigned bits = 0; bits < 64; ++bits)
      levels_[bits] = static_cast<std::uint8_t>(Index::level_for(1UL << bits));
  }

  static std::size_t magnitude(std::uint64_t length) {
    return 63 ^ static_cast<unsigned>(__builtin_clzl(length | 1));
  }

  // They follow the reader in its pages, which saves a hit one load.
  std::atomic<std::uint64_t>* stamps() const {
    return reinterpret_cast<std::atomic<std::uint64_t>*>(reinterpret_cast<std::uint64_t>(this + 1));
  }
  void skip_hold();

  template <class Visit>
  static std::size_t scan(std::span<const Hold> holds, Visit& visit) {
#pragma GCC unroll 8
    for (const Hold& hold : holds) {
      if (const std::uint64_t token = hold.load()) visit(*entry_of(token));
    }
    return holds.size();
  }

  static constexpr std::size_t kFirstHolds = 128;

  std::atomic<std::uint64_t> hits_{0};
  std::uint64_t other_turns_ = 0;
  Hold* holds_ = nullptr;
  std::uint64_t mask_ = kFirstHolds - 1;
  std::uint64_t lap_ = 0;
  std::uint64_t skipped_in_lap_ = 0;
  std::array<std::uint8_t, 64> levels_{};
  std::array<Hold, kFirstHolds> first_holds_{};

  alignas(64) std::atomic<Ring*> rings_{nullptr};
  ZeroPages storage_;

  friend class IntrusiveList<Reader>;
  Reader* previous = nullptr;
  Reader* next = nullptr;
};

}  // namespace rdmapin::core
