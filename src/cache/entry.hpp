#pragma once

#include <rdmapin/rdmapin.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/range.hpp"
#include "base/rights.hpp"
#include "cache/summary.hpp"
#include "cache/usage.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

class Cache;

// The keys of an entry that has several: it is split into pieces, or lies on several devices.
struct KeyTable {
  std::uint64_t piece_bytes = 0;
  std::uint64_t pieces = 0;
  struct Slot {
    rdmapin_keys keys{};
    bool registered = false;
    bool announced = false;
  };
  std::vector<Slot> slots;  // device by device

  bool any_registered() const {
    return std::any_of(slots.begin(), slots.end(),
                       [](const Slot& slot) { return slot.registered; });
  }
};

// One range, registered on every device of a cache. Its memory is only ever reused for another
// entry, so a lookup may read the atomic fields of one that it does not hold.
struct alignas(64) Entry {
  enum class Phase : std::uint8_t {
    free,
    pending,    // being registered
    doomed,     // being registered, and will not be kept
    live,       // in the index
    suspended,  // in the index, while a revoke looks for leases
    unshared,   // belongs to one lease, and is deregistered at its release
    dead,       // waits for its last lease, then for deregistration
  };
  enum class Account : std::uint8_t {
    budgeted,
    oversize,  // alone over a limit: outside the budget, and dropped once idle
    resident,  // an arena's: never evicted, and what it takes lowers the default limits
  };

  explicit Entry(Summary& own) : summary(own) {}

  Summary& summary;
  std::atomic<std::uint64_t> begin{0};
  std::atomic<std::uint64_t> end{0};
  rdmapin_keys keys{};  // of the first piece on device 0
  Entry* previous = nullptr;
  Entry* next = nullptr;
  Cache* cache = nullptr;
  std::unique_ptr<KeyTable> table;
  std::uint64_t last_use = 0;
  std::uint32_t page_entries = 0;  // on the device where it takes most
  std::uint32_t heap_position = 0;
  std::uint32_t held_in_scan = 0;
  Rights rights;
  std::atomic<Phase> phase{Phase::free};
  std::atomic<bool> must_settle{false};
  bool trusts_hooks = false;  // it would have to settle, but for watch=hooks
  Account account = Account::budgeted;
  std::uint8_t page_shift = 0;
  Paging paging = Paging::pinned;
  std::uint8_t failed_deregistrations = 0;

  Range range() const {
    return {begin.load(std::memory_order_relaxed), end.load(std::memory_order_relaxed)};
  }
  void set_range(Range range) {
    begin.store(range.begin, std::memory_order_relaxed);
    end.store(range.end, std::memory_order_relaxed);
    summary.extent.store(Extent{range}, std::memory_order_relaxed);
  }
  bool budgeted() const { return account == Account::budgeted; }
  bool oversize() const { return account == Account::oversize; }
  bool resident() const { return account == Account::resident; }
  std::uint64_t pieces() const { return table ? table->pieces : 1; }
  Usage usage() const {
    return {pieces(), paging == Paging::pinned ? range().size() : 0, page_entries};
  }

  std::uint64_t piece_at(std::uint64_t addr) const {
    return pieces() > 1 ? (addr - range().begin) / table->piece_bytes : 0;
  }
  Range piece(std::uint64_t number) const {
    const Range whole = range();
    if (!table) return whole;
    const std::uint64_t start = whole.begin + number * table->piece_bytes;
    return {start, start + std::min(table->piece_bytes, whole.end - start)};
  }

  Region region(std::uint64_t number) const {
    return {piece(number), rights, PageSize{std::uint64_t{1} << page_shift}, paging};
  }

  // The start of `wanted`, as far as one key reaches.
  rdmapin_segment segment(std::size_t device, Range wanted) const {
    const std::uint64_t number = piece_at(wanted.begin);
    const rdmapin_keys& found = table ? table->slots[device * table->pieces + number].keys : keys;
    const Range under_key = piece(number);
    return {wanted.pointer(), std::min(wanted.end, under_key.end) - wanted.begin,
            found.remote_base + (wanted.begin - under_key.begin), found};
  }

  // Lets lookups in. Everything else must have been written, the summary's keys too.
  void open() {
    phase.store(Phase::live, std::memory_order_release);
    if (pieces() > 1) return;
    const bool plain = !must_settle && summary.has_keys();
    const std::uint64_t grants =
        demand_of(rights.bits()) | RDMAPIN_SPLIT | (plain ? Summary::kNeedsFinishing : 0);
    summary.denies.store(static_cast<std::int32_t>(~grants), std::memory_order_release);
  }
  void close(Phase why) {
    summary.denies.store(Summary::kDeniesAll, std::memory_order_relaxed);
    phase.store(why);
  }
};

// The start of an aligned block: this, then summaries, then their entries in the same order.
struct alignas(Summary) SlabHeader {
  static constexpr std::uint64_t kAlignment = 2 * kMiB;

  Entry* entries = nullptr;

  Summary* summaries() { return reinterpret_cast<Summary*>(this + 1); }
};

inline Entry* entry_of(const Summary* summary) {
  const auto addr = reinterpret_cast<std::uint64_t>(summary);
  auto* const slab = reinterpret_cast<SlabHeader*>(addr - addr % SlabHeader::kAlignment);
  return slab->entries + (summary - slab->summaries());
}

static_assert(sizeof(Entry) == 128);

}  // namespace rdmapin::core
