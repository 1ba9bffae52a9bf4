// Entries whose memory went away.
#include "cache/cache.hpp"

namespace rdmapin::core {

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

void Cache::invalidate(Range range) noexcept {
  if (watcher_ != nullptr) watcher_->forget(range);
  const Lock lock{mutex_};
  drop_overlapping(range,
                   settings_.watch == WatchMode::hooks ? Loss::mapping_by_hook : Loss::pages);
}

void Cache::memory_gone(Range range, bool unmapped) noexcept {
  const Lock lock{mutex_};
  bool missed_by_hooks = false;
  if (unmapped && watch_ == WatchMode::hooks) {
    for (const Entry& entry : live_overlapping(range)) missed_by_hooks |= entry.trusts_hooks;
  }
  drop_overlapping(range, unmapped ? Loss::mapping : Loss::pages);
  if (missed_by_hooks) {
    // What was kept on trust in them has to be registered again.
    watch_ = WatchMode::strict;
    drop_overlapping(Range::everything(), Loss::trust);
  }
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
    // A stamp from an earlier entry in its place is older than this entry.
    admission_.note_unmapped(sample.range().size(), last_hit(sample) >= sample.last_use);
  }
  for (Entry& entry : gone) {
    if (spared(entry)) continue;
    kill(entry);
    ++stats_.invalidations;
  }
  wake_janitor();
}

}  // namespace rdmapin::core
