#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace rdmapin::core {

// Runs a cache's clean-up in the background. A release tells nobody, so while leases stand in the
// way of some work the janitor polls; with no work left it sleeps until it is woken.
class Janitor {
 public:
  enum class Outcome : std::uint8_t { finished, progressed, blocked };

  explicit Janitor(std::function<Outcome()> sweep);
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;
  ~Janitor() { stop(); }

  // Never allocates, and never waits for a sweep.
  void wake();
  // Waits for a sweep that is running. None starts afterwards.
  void stop();

 private:
  void run();

  std::function<Outcome()> sweep_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = false;
  bool asleep_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace rdmapin::core
