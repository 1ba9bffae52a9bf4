// From a request that nothing serves to a registered entry.
#include "cache/miss.hpp"

#include <cerrno>

#include "os/backing_pages.hpp"

namespace rdmapin::core {

// Empty if the lookup should be repeated, because another thread registered the range meanwhile.
std::optional<Refusal> Cache::miss(Reader& reader, Range wanted, std::uint32_t flags, Found found,
                                   Settled settled, rdmapin_lease& out) {
  const auto attempt = [&](Paging paging) {
    Miss miss{reader, wanted, flags, settled};
    if (found == Found::unsettled) miss.uncached_reason = Miss::kUnsettled;
    if (counts_pages_) miss.layout.page = measure_backing(wanted).smallest;
    miss.layout.paging = paging;
    return serve(miss, out);
  };
  Paging paging = Paging::pinned;
  if (const Refusal refusal = paging_.choose(wanted, flags, paging)) return refusal;
  const std::optional<Refusal> outcome = attempt(paging);
  if (!outcome || !*outcome || settings_.odp != OdpMode::automatic) return outcome;
  // A card can refuse on-demand paging for a range although it has it.
  if (paging != Paging::pinned) return outcome->shortage() ? outcome : attempt(Paging::pinned);
  if (!paging_.rescues(*outcome, wanted, Rights{flags})) return outcome;
  // If that fails too, the reason why it cannot be pinned is the one worth telling.
  const std::optional<Refusal> second = attempt(Paging::on_demand);
  return second && *second ? outcome : second;
}

Refusal Cache::attach(const Region& region, const JobRunner& runner, rdmapin_lease& out) {
  Reader* const reader = own_reader();
  if (reader == nullptr) return {Refusal::Kind::too_many_threads, -EAGAIN};
  Miss miss{*reader, region.range, region.rights.bits() | RDMAPIN_SPLIT, Settled::not_asked};
  miss.runner = &runner;
  miss.layout.page = region.page;
  miss.stable = true;
  return *serve(miss, out);
}

std::optional<Refusal> Cache::serve(Miss& miss, rdmapin_lease& out) {
  if (const Refusal refusal = devices_.lay_out(miss.wanted, miss.flags, miss.layout))
    return refusal;
  if (miss.layout.pieces > 1 || devices_.size() > 1 || miss.resident()) {
    miss.table = std::make_unique<KeyTable>(KeyTable{miss.layout.piece_bytes, miss.layout.pieces});
    miss.table->slots.resize(miss.layout.pieces * devices_.size());
  }
  miss.ceiling = paging_.ceiling(miss.layout.paging, miss.wanted, Rights{miss.flags});
  miss.hold = &miss.reader.free_hold();
  if (!begin(miss)) return std::nullopt;

  Refusal refusal;
  try {
    decide_keeping(miss);
    refusal = register_with_retries(miss);
  } catch (const std::exception&) {
    if (miss.entry->table) devices_.deregister_entry(*miss.entry, false);
    abandon(miss);
    throw;
  }
  if (refusal) {
    abandon(miss);
    return refusal;
  }
  commit(miss);
  if (miss.passed_over) admission_.note_passed_over(miss.layout.range.size());
  const bool unshared = !miss.shareable();
  fill(out, *miss.entry, miss.wanted, *miss.hold, *miss.hold | (unshared ? kUnsharedLease : 0));
  out.opaque[kMissedWord] = 1;
  if (settings_.odp_prefetch != OdpPrefetch::off) {
    // Only advice: the key works without it.
    devices_.prefetch(
        *miss.entry, miss.wanted,
        (Rights{miss.flags}.writes() ? unsigned{RDMAPIN_PREFETCH_WRITE} : 0U) |
            (settings_.odp_prefetch == OdpPrefetch::wait ? unsigned{RDMAPIN_PREFETCH_WAIT} : 0U));
  }
  return Refusal{};
}

// Grows the tables until they can take every pending entry and one more.
void Cache::make_table_room(Lock& lock) {
  // Whatever is left in `made` afterwards is freed with the lock dropped, too.
  const auto grow = [&](auto allocate, auto adopt) {
    lock.unlock();
    {
      auto made = allocate();
      const std::lock_guard relock{mutex_};
      adopt(made);
    }
    lock.lock();
  };
  for (;;) {
    if (const std::size_t capacity = pool_.shortage()) {
      grow([&] { return EntryPool::allocate(capacity); }, [&](auto& slab) { pool_.adopt(slab); });
    } else if (!recency_.has_room(pending_count_ + 1)) {
      const std::size_t bytes = recency_.next_bytes();
      grow(
          [&] {
            return ZeroPages{bytes, ZeroPages::Use::sparse};
          },
          [&](ZeroPages& larger) { recency_.grow(larger); });
    } else if (!index_.has_room(pending_count_ + 1) && index_.next_bytes() != 0) {
      const std::size_t bytes = index_.next_bytes();
      const ZeroPages* outgrown = nullptr;
      grow(
          [&] {
            return ZeroPages{bytes, ZeroPages::Use::dense};
          },
          [&](ZeroPages& larger) { outgrown = index_.grow(larger); });
      lock.unlock();
      if (outgrown != nullptr) outgrown->discard();
      lock.lock();
    } else {
      return;
    }
  }
}

// Publishes a pending entry, held by this thread. False if one that serves exists or was awaited.
bool Cache::begin(Miss& miss) {
  Lock lock{mutex_};
  make_table_room(lock);
  const Range range = miss.layout.range;
  Rights rights{miss.flags};
  const bool ordinary = miss.shareable() && !miss.resident();
  if (ordinary) {
    if (kept(miss.wanted, miss.flags)) return false;
    for (const Entry& other : pending_) {
      if (other.phase == Entry::Phase::pending && !other.resident() &&
          other.range().covers(miss.wanted) && serves(other, miss.wanted, miss.flags) &&
          !DeviceSet::inside_call()) {
        device_call_ended_.wait(lock);
        return false;
      }
    }
    // Rights that were asked for on all of these pages are carried over, so that a buffer used in
    // two ways is not registered again at each change.
    index_.any_near(range.begin, range.size(), [&](const Entry& other) {
      const bool fresh =
          !other.must_settle || miss.settled == Settled::yes || settled_stack.covers(miss.wanted);
      // Nobody watches an on-demand entry, so its rights may have been for other memory.
      if (fresh && (other.paging == Paging::pinned || miss.layout.paging != Paging::pinned) &&
          other.range().covers(range) && other.rights.relaxed() == rights.relaxed()) {
        miss.upgrade |= !other.rights.includes(Rights{miss.flags});
        rights = rights | other.rights;
      }
      return false;
    });
    const auto stable = stable_.find(miss.wanted);
    miss.stable = stable != stable_.end() && stable->covers(miss.wanted);
  }

  Entry& entry = pool_.take();
  entry.set_range(range);
  entry.cache = this;
  entry.table = std::move(miss.table);
  entry.page_shift = static_cast<std::uint8_t>(std::countr_zero(miss.layout.page.bytes()));
  entry.paging = miss.layout.paging;
  entry.rights = (ordinary ? rights | eager_ : rights) & miss.ceiling;
  entry.page_entries = devices_.page_entries(entry);
  entry.must_settle.store(false, std::memory_order_relaxed);
  entry.trusts_hooks = false;
  entry.account = entry.usage().fits(limits_) ? Entry::Account::budgeted : Entry::Account::oversize;
  if (miss.resident()) entry.account = Entry::Account::resident;
  entry.failed_deregistrations = 0;
  entry.phase.store(miss.shareable() ? Entry::Phase::pending : Entry::Phase::doomed,
                    std::memory_order_relaxed);
  charge(entry);
  pending_.push(entry);
  ++pending_count_;
  miss.entry = &entry;
  miss.hold->store(token_for(entry.summary, miss.reader.ticket()), std::memory_order_release);
  miss.reader.count_miss();
  return true;
}

void Cache::commit(Miss& miss) {
  Entry& entry = *miss.entry;
  const Lock lock{mutex_};
  pending_.remove(entry);
  --pending_count_;
  registered_ += entry.usage();
  ++stats_.misses;
  if (entry.paging != Paging::pinned) ++stats_.on_demand;
  if (miss.shareable() && entry.phase == Entry::Phase::doomed) {
    miss.uncached_reason = "the memory was invalidated while it was being registered";
  } else if (miss.shareable() && !index_.has_room(1)) {
    miss.uncached_reason = "the cache's index is full";
  }

  if (miss.shareable()) {
    if (miss.upgrade) ++stats_.upgrades;
    const std::uint64_t now = clock_.load(std::memory_order_relaxed) + kClockStep;
    clock_.store(now, std::memory_order_relaxed);
    entry.last_use = entry.oversize() ? 0 : now;
    if (entry.resident()) entry.last_use = kUnlimited;
    if (entry.oversize()) ++oversize_count_;
    supersede(entry);
    entry.summary.set_keys(entry.keys, entry.range().begin);
    entry.open();
    index_.insert(entry);
    recency_.insert(entry);
    miss.reader.note_level(miss.wanted.size(), entry);
  } else {
    entry.phase = Entry::Phase::unshared;
    if (!miss.exact()) {
      ++stats_.uncached;
      stats_.uncached_reason = miss.uncached_reason;
    }
  }
  if (over_budget() || !dead_.empty()) wake_janitor();
  device_call_ended_.notify_all();
}

// Retires the entries at its start that the new one makes redundant. Their leases stay valid.
void Cache::supersede(const Entry& by) {
  if (by.oversize() || by.pieces() > 1) return;
  for (Entry& entry : live_overlapping({by.range().begin, by.range().begin + 1})) {
    if (!entry.resident() && by.range().covers(entry.range()) && by.rights.serves(entry.rights))
      kill(entry);
  }
}

void Cache::abandon(Miss& miss) {
  Entry& entry = *miss.entry;
  std::unique_ptr<KeyTable> freed_after_unlock;
  const Lock lock{mutex_};
  pending_.remove(entry);
  --pending_count_;
  miss.hold->store(0, std::memory_order_release);
  if (entry.table && entry.table->any_registered()) {
    registered_ += entry.usage();
    bury(entry);
    wake_janitor();
  } else {
    discharge(entry);
    freed_after_unlock = std::move(entry.table);
    pool_.give_back(entry);
  }
  device_call_ended_.notify_all();
}

}  // namespace rdmapin::core
