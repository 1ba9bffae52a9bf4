#pragma once

#include <rdmapin/rdmapin.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <string>

#include "stress/buffer.hpp"
#include "stress/relay_device.hpp"
#include "stress/watchdog.hpp"
#include "support/cache.hpp"
#include "transfer/transfer.hpp"

namespace rdmapin::test {

class Counter {
 public:
  // Relaxed, so that counting hides no race from ThreadSanitizer.
  void add() { count_.fetch_add(1, std::memory_order_relaxed); }
  std::uint64_t value() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> count_ = 0;
};

// What the threads of a stress run share: buffers, and two caches over them. The second has small
// regions, so that its leases are split.
struct Workload {
  struct Slot {
    std::shared_mutex mutex;  // shared to read the buffer, exclusive to change it
    Buffer buffer;
  };

  Workload(rdmapin_device* device, const std::string& settings);

  // Once no thread runs: gives back every lease, buffer and registration.
  void empty();

  std::unique_ptr<transfer::Mover> mover;
  RelayDevice narrow_device;
  Cache whole, split;
  std::array<Slot, 24> slots;
  std::mutex handed_over_mutex;
  std::deque<Lease> handed_over;  // to be released by whichever thread comes next
  Counter operations, transfers, stale, threads;
};

// One thread's random operations. It throws at any failure but a stale key, which it counts.
class Worker {
 public:
  Worker(Workload& shared, std::uint64_t seed) : shared_(shared), random_(seed) {}

  void step(Watchdog& watchdog, std::size_t lane);

 private:
  void read();
  void write();
  void read_batch();
  void change_memory();
  void drop_entries();

  bool fresh_for_reading(const Lease& lease, Memory memory);
  void judge(bool fresh);
  void finish(Lease lease);

  std::size_t below(std::size_t bound) { return random_() % bound; }
  Workload::Slot& any_slot() { return shared_.slots.at(below(shared_.slots.size())); }
  const Cache& any_cache() { return below(4) == 0 ? shared_.split : shared_.whole; }
  Memory part_of(Memory memory, std::size_t unit);
  Memory request_in(const Buffer& buffer);
  std::uint32_t flags_for(const Cache& cache, std::uint32_t rights);

  Workload& shared_;
  std::mt19937_64 random_;
  std::vector<std::byte> bytes_;
};

}  // namespace rdmapin::test
