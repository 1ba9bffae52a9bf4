// Every way in which an entry leaves: invalidation, eviction, revocation and deregistration.
#include <algorithm>
#include <cerrno>

#include "cache/cache.hpp"
#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

// After this many, a failing deregistration is left for flush, revoke and destroy to try again.
constexpr std::uint8_t kBackgroundAttempts = 5;

bool still_to_reap(const Entry& entry) {
  return entry.failed_deregistrations < kBackgroundAttempts;
}

}  // namespace

// Threaded through the entries' own links, which a live entry does not otherwise use.
Cache::Entries Cache::live_overlapping(Range range) const {
  Entries found;
  if (range.empty()) return found;
  if (index_.granules_in(range) <= recency_.size()) {
    index_.for_each_overlapping(range, [&](Entry& entry) { found.push(entry); });
    return found;
  }
  for (Entry* entry : recency_.entries()) {
    if (entry->range().overlaps(range)) found.push(*entry);
  }
  return found;
}

void Cache::charge(const Entry& entry) {
  if (entry.budgeted()) budgeted_ += entry.usage();
  if (entry.resident()) limits_ = devices_.limits(settings_, resident_ += entry.usage());
}

void Cache::discharge(const Entry& entry) {
  if (entry.budgeted()) budgeted_ -= entry.usage();
  if (entry.resident()) limits_ = devices_.limits(settings_, resident_ -= entry.usage());
}

void Cache::kill(Entry& entry) {
  index_.erase(entry);
  recency_.erase(entry);
  if (entry.oversize()) --oversize_count_;
  closed_since_fence_ = true;
  bury(entry);
}

void Cache::bury(Entry& entry) {
  entry.close(Entry::Phase::dead);
  dead_.push(entry);
}

void Cache::wake_janitor() {
  if (janitor_) janitor_->wake();
}

void Cache::invalidate(Range range) noexcept {
  if (watcher_ != nullptr) watcher_->forget(range);
  const Lock lock{mutex_};
  drop_overlapping(range,
                   settings_.watch == WatchMode::hooks ? Loss::mapping_by_hook : Loss::pages);
}

void Cache::memory_gone(Range range, bool unmapped) noexcept {
  const Lock lock{mutex_};
  const std::uint64_t before = stats_.invalidations;
  drop_overlapping(range, unmapped ? Loss::mapping : Loss::pages);
  if (unmapped && watch_ == WatchMode::hooks && stats_.invalidations != before) {
    // The caller's hooks missed this one. What was kept on trust in them must be kept afresh.
    watch_ = WatchMode::strict;
    drop_overlapping(Range::everything(), Loss::trust);
  }
}

// A stamp from an earlier entry in its place is older than this entry.
bool Cache::was_hit(const Entry& entry) const {
  return std::any_of(all_readers_.begin(), all_readers_.end(), [&](const Reader& reader) {
    return reader.last_use(entry) >= entry.last_use;
  });
}

void Cache::drop_overlapping(Range range, Loss loss) {
  const auto spared = [&](const Entry& entry) { return loss == Loss::trust && entry.resident(); };
  for (Entry& entry : pending_) {
    if (entry.range().overlaps(range) && !spared(entry)) entry.phase = Entry::Phase::doomed;
  }
  const Entries gone = live_overlapping(range);
  if (gone.empty()) return;
  if (loss == Loss::mapping || loss == Loss::mapping_by_hook) {
    const Entry& sample = *gone.begin();
    admission_.note_unmapped(sample.range().size(), was_hit(sample));
  }
  for (Entry& entry : gone) {
    if (spared(entry)) continue;
    kill(entry);
    ++stats_.invalidations;
  }
  wake_janitor();
}

void Cache::scan_holds() {
  ++scans_;
  holds_scanned_ = 0;
  for (const Reader& reader : all_readers_) {
    holds_scanned_ += reader.for_each_held([&](Entry& entry) { entry.held_in_scan = scans_; });
  }
}

// Makes every hold on a closed entry visible. False only if the kernel has stopped allowing it.
bool Cache::fence_readers() {
  const bool own_reader_only =
      reader_count_ == (readers_[kMostThreads + thread_number] != nullptr ? 1 : 0);
  if (closed_since_fence_ && can_fence_ && !own_reader_only && !fence_all_threads()) return false;
  closed_since_fence_ = false;
  return true;
}

bool Cache::over_budget() const { return oversize_count_ != 0 || !budgeted_.fits(limits_); }

// By the latest scan.
Usage Cache::usage_after_reaping() const {
  Usage usage = budgeted_;
  for (const Entry& entry : dead_) {
    if (!held(entry) && entry.budgeted() && entry.failed_deregistrations == 0)
      usage -= entry.usage();
  }
  return usage;
}

// Kills idle entries, oldest first, by the latest scan. One that is acquired in between merely
// dies early: reap finds its hold.
void Cache::evict_until(const Usage& target) {
  Usage usage = usage_after_reaping();
  Entries in_use;
  // Bounded, since hits go on meanwhile and could keep every entry looking newer.
  std::size_t reprieves = recency_.size();
  while (Entry* entry = recency_.oldest()) {
    if (entry->resident() || (entry->budgeted() && usage.fits(target))) break;
    if (held(*entry)) {
      recency_.erase(*entry);
      in_use.push(*entry);
      continue;
    }
    if (entry->budgeted()) {
      std::uint64_t used = 0;
      for (const Reader& reader : all_readers_) used = std::max(used, reader.last_use(*entry));
      if (used > entry->last_use && reprieves > 0) {
        --reprieves;
        recency_.touch(*entry, used);
        continue;
      }
      usage -= entry->usage();
    }
    kill(*entry);
    ++stats_.evictions;
  }
  for (Entry& entry : in_use) {
    if (entry.budgeted()) entry.last_use = clock_.load(std::memory_order_relaxed) + kClockStep - 1;
    recency_.insert(entry);
  }
}

// Deregisters the dead entries that nobody holds. Drops the lock while it does.
Cache::Reaped Cache::reap(Lock& lock, bool retry_failed) {
  if (dead_.empty()) return {};
  if (!fence_readers()) return {0, -EPERM};
  scan_holds();
  Entries batch;
  for (Entry& entry : dead_) {
    if (held(entry) || !(retry_failed || still_to_reap(entry))) continue;
    dead_.remove(entry);
    batch.push(entry);
  }
  if (std::any_of(dead_.begin(), dead_.end(), still_to_reap)) wake_janitor();
  return deregister(lock, std::move(batch));
}

Cache::Reaped Cache::deregister(Lock& lock, Entries batch) {
  Reaped reaped;
  if (batch.empty()) return reaped;
  for (const Entry& entry : batch) discharge(entry);
  Reaping reaping{++reaps_, std::this_thread::get_id()};
  reapers_.push(reaping);
  lock.unlock();

  Entries failed;
  Usage freed;
  for (Entry& entry : batch) {
    if (const int code = devices_.deregister_entry(entry, true)) {
      reaped.error = code;
      batch.remove(entry);
      failed.push(entry);
    } else {
      freed += entry.usage();
      entry.table.reset();
      ++reaped.entries;
    }
  }

  lock.lock();
  registered_ -= freed;
  for (Entry& entry : batch) pool_.give_back(entry);
  for (Entry& entry : failed) {
    // The key still works, so it must not be forgotten.
    if (still_to_reap(entry)) ++entry.failed_deregistrations;
    charge(entry);
    bury(entry);
    wake_janitor();
  }
  reapers_.remove(reaping);
  device_call_ended_.notify_all();
  return reaped;
}

// Waits for the deregistrations that other threads have begun. False if it may not wait.
bool Cache::await_reapers(Lock& lock) {
  if (DeviceSet::inside_call()) return reapers_.empty();
  const std::uint64_t begun = reaps_;
  device_call_ended_.wait(lock, [&] {
    for (const Reaping& reaping : reapers_) {
      if (reaping.serial <= begun) return false;
    }
    return true;
  });
  return true;
}

bool Cache::reaping_here() {
  const Lock lock{mutex_};
  for (const Reaping& reaping : reapers_) {
    if (reaping.thread == std::this_thread::get_id()) return true;
  }
  return false;
}

// Called by a miss, before it registers.
void Cache::keep_within_budget(Lock& lock) {
  const bool over = over_budget();
  if (!over && (janitor_ || dead_.empty())) return;
  if (misses_until_eviction_ > 0) {
    --misses_until_eviction_;
    return;
  }
  if (over) {
    scan_holds();
    // A fence and a scan cost the same for one entry as for many, so where they are dear, evict a
    // little ahead.
    const std::uint64_t ahead = reader_count_ > 1 ? 32 + holds_scanned_ / 64 : holds_scanned_ / 256;
    Usage target = limits_;
    if (!usage_after_reaping().fits(limits_)) {
      target -= {std::min(ahead, limits_.regions / 64), std::min(ahead * kMiB, limits_.bytes / 64)};
    }
    evict_until(target);
  }
  // With very many holds, a scan at every miss would be quadratic. The janitor makes up for it.
  const bool freed = reap(lock, false).entries != 0;
  misses_until_eviction_ = holds_scanned_ / (freed ? 8192 : 1024);
}

// Makes room after a refusal. False if there was nothing to drop or to wait for.
bool Cache::shed(Usage amount) {
  Lock lock{mutex_};
  if (reap(lock, false).entries != 0) return true;
  if (!reapers_.empty() && await_reapers(lock)) return true;
  // A victim frees nothing if it was hit at the last moment, or fails to deregister.
  for (std::size_t left = recency_.size(); left > 0; --left) {
    const std::uint64_t evictions = stats_.evictions;
    scan_holds();
    Usage target = usage_after_reaping();
    target -= amount;
    evict_until(target);
    if (stats_.evictions == evictions) break;
    if (reap(lock, false).entries != 0) return true;
  }
  return false;
}

Janitor::Outcome Cache::sweep() {
  Lock lock{mutex_};
  if (over_budget()) {
    scan_holds();
    evict_until(limits_);
  }
  if (reap(lock, false).entries != 0) return Janitor::Outcome::progressed;
  return over_budget() || std::any_of(dead_.begin(), dead_.end(), still_to_reap)
             ? Janitor::Outcome::blocked
             : Janitor::Outcome::finished;
}

int Cache::drop_idle(const Usage& target, bool must_finish) {
  if (watcher_ != nullptr) await_handled_events();
  Lock lock{mutex_};
  scan_holds();
  evict_until(target);
  const int error = reap(lock, must_finish).error;
  if (!await_reapers(lock)) return must_finish ? -EDEADLK : error;
  // What another thread failed to deregister meanwhile is back on the list.
  return error != 0 || !must_finish ? error : reap(lock, true).error;
}

int Cache::flush() { return drop_idle({}, true); }

int Cache::progress() { return drop_idle(limits_, false); }

int Cache::detach(rdmapin_lease& lease, std::uint64_t& leases_in_the_way) {
  return revoke(leased_entry(lease)->range(), &lease, leases_in_the_way);
}

int Cache::revoke(Range range, rdmapin_lease* ending, std::uint64_t& leases_in_the_way) {
  Lock lock{mutex_};
  if (DeviceSet::inside_call() && !reapers_.empty()) return -EDEADLK;
  // Neighbouring arenas may share a page, and must not keep each other from detaching.
  const Entry* const own = ending != nullptr ? leased_entry(*ending) : nullptr;
  const auto concerns = [&](const Entry& entry) {
    return entry.range().overlaps(range) && (own == nullptr || &entry == own || !entry.resident());
  };
  Entries targets = live_overlapping(range);
  for (Entry& entry : targets) {
    if (!concerns(entry)) {
      targets.remove(entry);
      continue;
    }
    entry.close(Entry::Phase::suspended);
    closed_since_fence_ = true;
  }
  const bool fenced = fence_readers();
  for (const Reader& reader : all_readers_) {
    reader.for_each_held([&](const Entry& entry) {
      if (entry.phase != Entry::Phase::free && concerns(entry)) ++leases_in_the_way;
    });
  }
  if (ending != nullptr) --leases_in_the_way;
  if (!fenced || leases_in_the_way != 0) {
    for (Entry& entry : targets) entry.open();
    return fenced ? -EBUSY : -EPERM;
  }
  for (Entry& entry : targets) {
    kill(entry);
    ++stats_.invalidations;
  }
  if (ending != nullptr) {
    Entry& entry = *leased_entry(*ending);
    if (entry.phase == Entry::Phase::unshared) bury(entry);
    hold_of(*ending)->store(0);
    clear(*ending);
  }
  // Closed and unheld at the scan above, so these need no second look.
  const auto take_dead = [&] {
    Entries batch;
    for (Entry& entry : dead_) {
      if (!concerns(entry)) continue;
      dead_.remove(entry);
      batch.push(entry);
    }
    return batch;
  };
  if (const int error = deregister(lock, take_dead()).error) return error;
  if (!await_reapers(lock)) return -EDEADLK;
  // Another thread may have had one of them in hand, and failed.
  for (const Entry& entry : dead_) {
    if (entry.failed_deregistrations != 0 && entry.range().overlaps(range)) {
      return reap(lock, true).error;
    }
  }
  return 0;
}

void Cache::roll_back(rdmapin_lease& lease) {
  Entry& entry = *leased_entry(lease);
  if ((lease.opaque[kTokenWord] & kUnsharedLease) != 0) {
    release_unshared(entry, lease);
    return;
  }
  Lock lock{mutex_};
  if (lease.opaque[kMissedWord] != 0 && entry.phase == Entry::Phase::live) kill(entry);
  try_release(lease);
  if (entry.phase == Entry::Phase::dead) reap(lock, false);
}

std::optional<int> Cache::release_unshared(Entry& entry, rdmapin_lease& lease) {
  Hold& hold = *hold_of(lease);
  std::uint64_t token = lease.opaque[kTokenWord] & ~kUnsharedLease;
  Lock lock{mutex_};
  // From here the entry counts as being deregistered, which revoke, flush and destroy wait for.
  if (!hold.compare_exchange_strong(token, 0)) return std::nullopt;
  clear(lease);
  Entries batch;
  batch.push(entry);
  return deregister(lock, std::move(batch)).error;
}

}  // namespace rdmapin::core
