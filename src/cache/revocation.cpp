// Ending keys at once, or not at all.
#include <cerrno>

#include "cache/cache.hpp"

namespace rdmapin::core {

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

}  // namespace rdmapin::core
