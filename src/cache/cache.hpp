#pragma once

#include <rdmapin/rdmapin.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "base/settings.hpp"
#include "cache/admission.hpp"
#include "cache/device_set.hpp"
#include "cache/entry_pool.hpp"
#include "cache/index.hpp"
#include "cache/janitor.hpp"
#include "cache/lease.hpp"
#include "cache/paging_policy.hpp"
#include "cache/reader.hpp"
#include "cache/recency.hpp"
#include "cache/thread_number.hpp"
#include "watch/watcher.hpp"

namespace rdmapin::core {

// The registration cache. Its concurrency rules, all of them:
//
// 1. A hit finds an entry in the index, writes it into one of its own thread's holds, and only then
//    checks that the entry is live and right. It takes no lock and needs no fence.
// 2. Whoever deregisters first closes the entry, then fences all threads, then scans all holds.
//    Either the hit sees the entry closed, or the scan sees the hold. A thread that is the only
//    one ever to have used the cache needs no fence, and may scan first.
// 3. Entries, summaries and index tables stay mapped until the cache is destroyed, so a late lookup
//    reads something wrong, which rule 1 rejects, but never something unmapped.
// 4. mutex_ guards everything else. It is never held across an allocation, a free, a device call or
//    a call into the watcher: the watcher's thread and rdmapin_invalidate take it, and both may run
//    while the allocator is locked. The order is the watcher's state, mutex_, the janitor's mutex.
// 5. A miss publishes a pending entry, then watches the memory, then registers it. Whatever happens
//    to the memory after the watch finds either that pending entry or the finished one.
// 6. A hit looks at the entry after making sure that no event is half handled (event_phase), and,
//    under watch=strict on memory that can be reused, that none is on its way (Watcher::settle).
//    On its own stack, a thread makes sure of that only once (settled_stack).
// 7. A thread inside a device call never waits for another device call, which might be its own.
//
// The hit is in hit.hpp. The private functions below are grouped by the file that has them.
class Cache final : private MemoryListener {
 public:
  // Lets the acquires of one call share one check for unmaps on their way.
  enum class Settled : std::uint8_t { not_asked, yes, no };

  // Throws when it cannot get memory or a thread.
  Cache(std::span<Device* const> devices, const Settings& settings);
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  // No lease may be out.
  ~Cache();

  // The common hit. Accepts any arguments; "no" means only that acquire must decide. Whatever the
  // answer, it leaves the range in the lease, so that the caller need not keep it in registers.
  enum class Hit : std::uint8_t { yes, no, unfinished };
  template <Index::Search How>
  [[gnu::always_inline]] inline Hit try_hit(const void* addr, std::uint64_t length,
                                            std::uint32_t flags, rdmapin_lease& out);
  // Must follow an unfinished hit, which lacks its check for unmaps or has keys that are too wide
  // for its summary. On false the lease holds nothing.
  [[gnu::always_inline]] inline bool finish_hit(rdmapin_lease& lease, Settled& settled);
  // The range is not empty, and the flags are known ones. May throw std::bad_alloc.
  Refusal acquire(Range wanted, std::uint32_t flags, rdmapin_lease& out, Settled& settled);
  // For a lease that try_release turned down. Empty if another copy of it got there first.
  std::optional<int> release_unshared(Entry& entry, rdmapin_lease& lease);

  // Registers a stable range for as long as the lease is out, under as many keys as it takes and
  // with these rights only. It is never evicted, and requests inside it hit. May throw, as acquire.
  Refusal attach(const Region& region, const JobRunner& runner, rdmapin_lease& out);
  // Ends that lease and revokes its range. On -EBUSY and -EDEADLK the lease is still out.
  int detach(rdmapin_lease& lease, std::uint64_t& leases_in_the_way);

  // Ends a lease of a batch that failed, and drops the entry if that batch made it.
  void roll_back(rdmapin_lease& lease);

  void invalidate(Range range) noexcept;
  // These return 0 or a negative errno: a device's, or -EDEADLK from inside a device call.
  int revoke(Range range, std::uint64_t& leases_in_the_way) {
    return revoke(range, nullptr, leases_in_the_way);
  }
  int flush();
  int progress();

  bool declare_stable(Range range);
  bool retract_stable(Range range);

  rdmapin_stats stats();
  std::uint64_t leases();
  // Whether this thread is inside one of this cache's deregistrations.
  bool reaping_here();
  // A forked child may not use it, or even take its lock.
  bool inherited() const;
  const DeviceSet& devices() const { return devices_; }
  const Settings& settings() const { return settings_; }
  // Once it returns, the callback that it replaces is not running on another thread.
  void on_deregister(rdmapin_deregister_fn callback, void* user);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Entries = IntrusiveList<Entry>;

  // Disjoint ranges are ordered, and overlapping ones compare equal.
  struct Before {
    bool operator()(Range left, Range right) const { return left.end <= right.begin; }
  };

  // Entries that one thread is deregistering, with the lock dropped.
  struct Reaping {
    std::uint64_t serial = 0;
    std::thread::id thread;
    Reaping* previous = nullptr;
    Reaping* next = nullptr;
  };

  struct Reaped {
    std::uint64_t entries = 0;
    int error = 0;
  };

  struct Miss;

  // lookup.cpp
  Reader* own_reader();
  enum class Found : std::uint8_t { yes, no, unsettled };
  Found look_up(Reader& reader, Range wanted, std::uint32_t flags, rdmapin_lease& out,
                Settled& settled);
  [[gnu::always_inline]] inline bool settle_once(Settled& settled);
  static bool serves(const Entry& entry, Range wanted, std::uint32_t flags);
  bool kept(Range wanted, std::uint32_t flags) const;

  // miss.cpp
  std::optional<Refusal> miss(Reader& reader, Range wanted, std::uint32_t flags, Found found,
                              Settled settled, rdmapin_lease& out);
  std::optional<Refusal> serve(Miss& miss, rdmapin_lease& out);
  bool begin(Miss& miss);
  void make_table_room(Lock& lock);
  void commit(Miss& miss);
  void abandon(Miss& miss);
  void supersede(const Entry& by);

  // keeping.cpp
  void decide_keeping(Miss& miss);
  Coverage watch(Miss& miss);

  // retry.cpp
  Refusal register_with_retries(Miss& miss);
  Refusal register_once(Miss& miss);

  // invalidation.cpp
  enum class Loss : std::uint8_t {
    pages,            // the mapping stays, for all that is known
    mapping,          // seen by the watcher
    mapping_by_hook,  // announced under watch=hooks
    trust,            // the memory is still there, and so arenas stay
  };
  void memory_gone(Range range, bool unmapped) noexcept override;
  void drop_overlapping(Range range, Loss loss);
  Entries live_overlapping(Range range) const;

  // revocation.cpp
  int revoke(Range range, rdmapin_lease* ending, std::uint64_t& leases_in_the_way);

  // eviction.cpp
  void charge(const Entry& entry);
  void discharge(const Entry& entry);
  bool over_budget() const;
  Usage usage_after_reaping() const;
  std::uint64_t last_hit(const Entry& entry) const;
  void evict_until(const Usage& target);
  bool worth_reaping_in_a_miss(std::uint64_t bytes) const;
  void keep_within_budget(Lock& lock, std::uint64_t bytes);
  bool shed(Usage amount);
  int drop_idle(const Usage& target, bool must_finish);
  Janitor::Outcome sweep();

  // reclaim.cpp
  void kill(Entry& entry);
  void bury(Entry& entry);
  void scan_holds();
  bool held(const Entry& entry) const { return entry.held_in_scan == scans_; }
  bool only_own_reader() const;
  bool needs_fence() const;
  bool fence_readers();
  bool more_to_reap() const;
  Reaped reap(Lock& lock, bool retry_failed);
  Reaped reap_unheld(Lock& lock, bool retry_failed);
  Reaped deregister(Lock& lock, Entries batch);
  bool await_reapers(Lock& lock);
  void wake_janitor();

  // Read by every hit, and rarely written.
  const ZeroPages reader_pages_;
  // By thread number. try_hit uses the first half, which is null in a forked child, and where
  // threads cannot be fenced; the second half is always filled in.
  Reader** const readers_;
  // Counts misses, in steps that leave room for a ticket to order the hits between two of them.
  std::atomic<std::uint64_t> clock_{0};
  static constexpr std::uint64_t kClockStep = 1 << 16;
  Watcher* const watcher_;  // null for watch=manual and watch=off
  const bool can_fence_;
  Index index_;

  const std::uint64_t generation_;
  std::atomic<WatchMode> watch_;  // hooks turns into strict, under the lock
  Admission admission_;
  DeviceSet devices_;
  const Rights eager_;
  const Settings settings_;
  const PagingPolicy paging_{settings_, devices_};
  const bool counts_pages_;  // whether a miss must find out the size of its pages
  const std::size_t stamp_count_;

  alignas(64) std::mutex mutex_;
  std::condition_variable device_call_ended_;
  EntryPool pool_;
  Recency recency_;
  IntrusiveList<Reader> all_readers_;
  std::size_t reader_count_ = 0;
  Entries pending_;
  std::size_t pending_count_ = 0;
  Entries dead_;
  bool closed_since_fence_ = false;
  IntrusiveList<Reaping> reapers_;
  std::uint64_t reaps_ = 0;
  std::set<Range, Before> stable_;
  Usage limits_;
  Usage registered_;
  Usage resident_;
  Usage budgeted_;  // pending entries too, but not those being deregistered
  std::size_t oversize_count_ = 0;
  std::uint32_t scans_ = 0;
  std::size_t holds_scanned_ = 0;
  std::size_t misses_until_eviction_ = 0;
  rdmapin_stats stats_{};

  std::optional<Janitor> janitor_;  // none with device_calls=caller
};

}  // namespace rdmapin::core
