// Whether the entry that a miss makes can be kept.
#include "cache/miss.hpp"

namespace rdmapin::core {

Coverage Cache::watch(Miss& miss) {
  if (watcher_ == nullptr) return {Coverage::Kind::unwatched, "watch=off keeps nothing"};
  const Range pages = miss.layout.range.whole_pages(base_page());
  const bool writes = Rights{miss.flags}.writes();
  const bool must_settle = watch_ == WatchMode::strict;
  if (const auto known = watcher_->known_coverage(pages, writes, must_settle)) return *known;
  if (watcher_->may_be_watching(pages) || admission_.admits(miss.layout.range.size())) {
    return watcher_->watch(pages, writes, must_settle);
  }
  miss.passed_over = true;
  return {Coverage::Kind::unwatched,
          "buffers of this size keep being unmapped after one use, so few of them are watched"};
}

void Cache::decide_keeping(Miss& miss) {
  // The card itself follows changes to on-demand memory.
  if (miss.layout.paging != Paging::pinned) return;
  if (!miss.shareable() || miss.stable || watch_ == WatchMode::manual) return;
  Coverage coverage = watch(miss);
  miss.unusable = coverage.kind == Coverage::Kind::unusable;
  const bool reusable = coverage.kind == Coverage::Kind::watched_reusable;
  const WatchMode mode = watch_;
  if (reusable && mode == WatchMode::strict) {
    miss.entry->must_settle.store(true, std::memory_order_relaxed);
    watcher_->settle_own_stack();
  } else if (reusable && mode == WatchMode::hooks) {
    miss.entry->trusts_hooks = true;
    // A late event about earlier memory here must find this entry pending, or it would seem to be
    // one that the hooks had missed.
    if (!watcher_->settle()) coverage = {Coverage::Kind::unwatched, Miss::kUnsettled};
  }
  if (coverage.kind == Coverage::Kind::unwatched) {
    miss.uncached_reason = coverage.reason;
    const Lock lock{mutex_};
    miss.entry->phase = Entry::Phase::doomed;
    miss.entry->rights = Rights{miss.flags};
    device_call_ended_.notify_all();
  }
}

}  // namespace rdmapin::core
