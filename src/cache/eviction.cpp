// Keeping within the limits, and making room after a refusal.
#include <algorithm>
#include <cerrno>

#include "cache/cache.hpp"

namespace rdmapin::core {

void Cache::charge(const Entry& entry) {
  if (entry.budgeted()) budgeted_ += entry.usage();
  if (entry.resident()) limits_ = devices_.limits(settings_, resident_ += entry.usage());
}

void Cache::discharge(const Entry& entry) {
  if (entry.budgeted()) budgeted_ -= entry.usage();
  if (entry.resident()) limits_ = devices_.limits(settings_, resident_ -= entry.usage());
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

std::uint64_t Cache::last_hit(const Entry& entry) const {
  std::uint64_t latest = 0;
  for (const Reader& reader : all_readers_) latest = std::max(latest, reader.last_use(entry));
  return latest;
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
      const std::uint64_t used = last_hit(*entry);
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

// Until the janitor comes, a freed buffer's pages stay pinned, and the program's next buffers get
// pages that are cold. So a miss takes that work where it is about as small as its own.
bool Cache::worth_reaping_in_a_miss(std::uint64_t bytes) const {
  constexpr std::size_t kMostEntries = 4;
  std::size_t entries = 0;
  std::uint64_t dead_bytes = 0;
  for (const Entry& entry : dead_) {
    if (++entries > kMostEntries || entry.failed_deregistrations != 0) return false;
    dead_bytes += entry.range().size();
  }
  return entries != 0 && dead_bytes / kMostEntries <= bytes && !needs_fence();
}

// Called by a miss of so many bytes, before it registers.
void Cache::keep_within_budget(Lock& lock, std::uint64_t bytes) {
  const bool over = over_budget();
  if (!over && (janitor_ ? !worth_reaping_in_a_miss(bytes) : dead_.empty())) return;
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
  // With no other thread to hit, nothing has been acquired since that scan.
  const bool scanned = over && only_own_reader();
  const bool freed = (scanned ? reap_unheld(lock, false) : reap(lock, false)).entries != 0;
  // With very many holds, a scan at every miss would be quadratic. The janitor makes up for it.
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
  return over_budget() || more_to_reap() ? Janitor::Outcome::blocked : Janitor::Outcome::finished;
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

}  // namespace rdmapin::core
