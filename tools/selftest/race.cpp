// An address is used again before the watcher has handled the news of its unmap.
#include <sched.h>

#include <future>
#include <string>

#include "selftest/ways.hpp"

namespace rdmapin::selftest {
namespace {

using Clock = std::chrono::steady_clock;

class Race {
 public:
  explicit Race(Trial& trial) : trial_(trial) {}

  // Which placement loses the race more often depends on the scheduler, so each gets half the time.
  // Sharing one processor comes first, so that the watcher's thread starts there too.
  void run(int threads, void (*racer)(Race&)) {
    for (const int processor : {sched_getcpu(), -1}) {
      deadline_ = Clock::now() + trial_.setup().race_time / 2;
      least_rounds_ = rounds_ + trial_.setup().race_rounds / 2;
      std::vector<std::future<void>> racers;
      racers.reserve(static_cast<std::size_t>(threads));
      for (int i = 0; i < threads; ++i) {
        racers.push_back(std::async(std::launch::async, [this, processor, racer] {
          if (processor >= 0) stay_on(processor);
          racer(*this);
        }));
      }
      for (auto& each : racers) each.get();
    }
    trial_.conclude(outcome());
  }

  // False once the race is over.
  bool use(Memory memory) {
    if (!trial_.is_fresh(memory)) stale_ = true;
    // A cache stops watching buffers that never hit, and then there would be no race.
    rdmapin_lease again;
    if (rdmapin_acquire(trial_.cache(), memory.data(), 1, RDMAPIN_CACHED_ONLY, &again) == 0) {
      rdmapin_release(&again);
    }
    ++rounds_;
    return !stale_ && (Clock::now() < deadline_ || rounds_ < least_rounds_);
  }

 private:
  static void stay_on(int processor) {
    cpu_set_t one{};
    CPU_SET(static_cast<std::size_t>(processor), &one);
    sched_setaffinity(0, sizeof one, &one);
  }

  Outcome outcome() const {
    const std::string rounds = std::to_string(rounds_.load()).append(" rounds");
    if (stale_) return {Verdict::missed, std::string{"a stale key within "}.append(rounds)};
    rdmapin_stats stats{.struct_size = sizeof stats};
    rdmapin_cache_stats(trial_.cache(), &stats);
    if (stats.uncached >= rounds_) return {Verdict::uncached, stats.uncached_reason};
    return {Verdict::seen, std::string{"no stale key in "}.append(rounds)};
  }

  Trial& trial_;
  Clock::time_point deadline_;
  std::uint64_t least_rounds_ = 0;
  std::atomic<bool> stale_ = false;
  std::atomic<std::uint64_t> rounds_ = 0;
};

void map_and_unmap(Race& race) {
  const auto unmap = [](void* start) { munmap(start, window_bytes()); };
  for (;;) {
    // The kernel picks the address, and likes one that another thread has just given up.
    void* start =
        mmap(nullptr, window_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    need(start != MAP_FAILED, "mmap");
    const std::unique_ptr<void, decltype(unmap)> mapping{start, unmap};
    if (!race.use({static_cast<std::byte*>(start), window_bytes()})) return;
  }
}

// An allocator's lock lets one thread at a time move the heap's end, so the rival is the watcher.
void shrink_and_grow(Race& race) {
  for (;;) {
    const HeapTop top;
    do {
      if (!race.use(top.window())) return;
    } while (top.shrink_and_grow());
  }
}

void between_threads(Trial& trial) { Race{trial}.run(3, map_and_unmap); }

void on_the_heap(Trial& trial) { Race{trial}.run(1, shrink_and_grow); }

}  // namespace

std::vector<Way> races() {
  return {
      {"race-mmap", "threads map what others are unmapping", between_threads, Promise::unless_fast},
      {"race-brk", "the heap shrinks and grows without a pause", on_the_heap},
  };
}

}  // namespace rdmapin::selftest
