#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

namespace rdmapin::test {

// Ends the process when one lane of work stays in the same step for too long, and names the step.
// It neither allocates nor maps while it watches, since a deadlock may hold those locks.
class Watchdog {
 public:
  explicit Watchdog(std::size_t lanes = 1);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  // `step` is a literal. Null lets the lane rest.
  void begin(std::size_t lane, const char* step);

 private:
  struct alignas(64) Lane {
    std::atomic<const char*> step = nullptr;
    std::atomic<std::uint64_t> steps = 0;
    std::uint64_t steps_seen = 0;
    std::chrono::milliseconds stuck_for{};
  };

  void watch();

  std::vector<Lane> lanes_;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace rdmapin::test
