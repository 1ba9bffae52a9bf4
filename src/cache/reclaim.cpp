// From a dead entry to its deregistration.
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

void Cache::scan_holds() {
  ++scans_;
  holds_scanned_ = 0;
  for (const Reader& reader : all_readers_) {
    holds_scanned_ += reader.for_each_held([&](Entry& entry) { entry.held_in_scan = scans_; });
  }
}

bool Cache::only_own_reader() const {
  return reader_count_ == (readers_[kMostThreads + thread_number] != nullptr ? 1 : 0);
}

bool Cache::needs_fence() const { return closed_since_fence_ && can_fence_ && !only_own_reader(); }

// Makes every hold on a closed entry visible. False only if the kernel has stopped allowing it.
bool Cache::fence_readers() {
  if (needs_fence() && !fence_all_threads()) return false;
  closed_since_fence_ = false;
  return true;
}

bool Cache::more_to_reap() const { return std::any_of(dead_.begin(), dead_.end(), still_to_reap); }

// Deregisters the dead entries that nobody holds. Drops the lock while it does.
Cache::Reaped Cache::reap(Lock& lock, bool retry_failed) {
  if (dead_.empty()) return {};
  if (!fence_readers()) return {0, -EPERM};
  scan_holds();
  return reap_unheld(lock, retry_failed);
}

// By the latest scan, which must have seen every hold on a dead entry.
Cache::Reaped Cache::reap_unheld(Lock& lock, bool retry_failed) {
  Entries batch;
  for (Entry& entry : dead_) {
    if (held(entry) || !(retry_failed || still_to_reap(entry))) continue;
    dead_.remove(entry);
    batch.push(entry);
  }
  if (more_to_reap()) wake_janitor();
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
