#include "cache/cache.hpp"

#include "cache/siblings.hpp"
#include "os/process.hpp"
#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

// With more entries than this, some share a stamp, and the order of eviction gets rougher.
std::size_t stamps_for(const Usage& limits) {
  return 2 * std::clamp<std::uint64_t>(limits.regions, 128, 256 * 1024);
}

Watcher* watcher_for(WatchMode mode) {
  return mode == WatchMode::manual || mode == WatchMode::off ? nullptr : &Watcher::of_process();
}

}  // namespace

Cache::Cache(std::span<Device* const> devices, const Settings& settings)
    : reader_pages_(2 * std::size_t{kMostThreads} * sizeof(void*), ZeroPages::Use::wiped_on_fork),
      readers_(reader_pages_.as<Reader*>()),
      watcher_(watcher_for(settings.watch)),
      can_fence_(can_fence_all_threads()),
      generation_(process_generation()),
      watch_(settings.watch),
      devices_(devices),
      eager_(settings.eager_access & devices_.rights()),
      settings_(settings),
      counts_pages_(devices_.limits(settings, {}).page_entries != kUnlimited),
      stamp_count_(stamps_for(devices_.limits(settings, {}))),
      pool_(stamp_count_),
      limits_(devices_.limits(settings, {})) {
  stats_.uncached_reason = "";
  const DeviceCalls usual = devices_.thread_safe() ? DeviceCalls::background : DeviceCalls::caller;
  if (settings.device_calls.value_or(usual) == DeviceCalls::background) {
    janitor_.emplace([this] { return sweep(); });
    Siblings::of_process().add(*this);
  }
  if (watcher_ != nullptr) watcher_->subscribe(*this);
}

Cache::~Cache() {
  if (watcher_ != nullptr) watcher_->unsubscribe(*this);
  if (janitor_) Siblings::of_process().remove(*this);
  // A callback of the last sweep may still call in, so the janitor stays in place until it ends.
  if (janitor_) janitor_->stop();
  // What a device refuses twice to deregister is left to it.
  if (flush() != 0) flush();
  for (Entry& entry : dead_) entry.table.reset();
  while (Reader* reader = all_readers_.pop()) Reader::Deleter{}(reader);
}

bool Cache::inherited() const { return generation_ != process_generation(); }

bool Cache::declare_stable(Range range) {
  std::set<Range, Before> prepared{range};
  auto node = prepared.extract(prepared.begin());
  // What is kept already may be relied on from now, unless it is about to be invalidated.
  const bool settled = watcher_ != nullptr && watcher_->settle_if_started();
  const Lock lock{mutex_};
  if (stable_.contains(range)) return false;
  stable_.insert(std::move(node));
  if (!settled) return true;
  for (Entry& entry : live_overlapping(range)) {
    if (!range.whole_pages(base_page()).covers(entry.range())) continue;
    entry.must_settle = false;
    entry.open();
  }
  return true;
}

bool Cache::retract_stable(Range range) {
  decltype(stable_)::node_type freed_after_unlock;
  {
    const Lock lock{mutex_};
    const auto found = stable_.find(range);
    if (found == stable_.end() || *found != range) return false;
    freed_after_unlock = stable_.extract(found);
  }
  if (watcher_ != nullptr) watcher_->forget(range);
  // An arena here is a neighbour that shares a page, under a stable range of its own.
  const Lock lock{mutex_};
  drop_overlapping(range, Loss::trust);
  return true;
}

void Cache::on_deregister(rdmapin_deregister_fn callback, void* user) {
  devices_.on_deregister(callback, user);
  Lock lock{mutex_};
  await_reapers(lock);
}

rdmapin_stats Cache::stats() {
  // So that the caller's own munmap is counted by the time it asks.
  if (watcher_ != nullptr) await_handled_events();
  const Lock lock{mutex_};
  rdmapin_stats stats = stats_;
  for (const Reader& reader : all_readers_) stats.hits += reader.hits();
  devices_.add_to(stats);
  stats.regions = registered_.regions;
  stats.pinned_bytes = registered_.bytes;
  stats.page_entries = registered_.page_entries;
  stats.max_page_entries = limits_.page_entries;
  stats.max_regions = limits_.regions;
  stats.max_bytes = limits_.bytes;
  const bool refused = watcher_ != nullptr && watcher_->refusal() != nullptr;
  stats.watch = name_of(refused ? WatchMode::off : watch_.load());
  return stats;
}

std::uint64_t Cache::leases() {
  const Lock lock{mutex_};
  std::uint64_t count = 0;
  for (const Reader& reader : all_readers_) reader.for_each_held([&](const Entry&) { ++count; });
  return count;
}

}  // namespace rdmapin::core
