#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

#include "stress/watchdog.hpp"

namespace rdmapin::test {

// Whether this is the emulated guest or a sanitized build.
bool runs_slowly();
// A count of repeats: a tenth as many where they are slow.
std::size_t scaled(std::size_t count);

// Threads that repeat a step until this is destroyed. A step that throws fails the test, and one
// that hangs ends the process. Each has done one step when the constructor returns.
class BusyThreads {
 public:
  // `name` is a literal. The step is told which of the threads runs it.
  BusyThreads(std::size_t count, const char* name, std::function<void(std::size_t)> step);
  ~BusyThreads() { stopping_ = true; }
  BusyThreads(const BusyThreads&) = delete;
  BusyThreads& operator=(const BusyThreads&) = delete;

  void await_steps_by_each(std::size_t steps) const;

 private:
  void repeat(std::size_t lane, const char* name);

  std::function<void(std::size_t)> step_;
  Watchdog watchdog_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::atomic<std::size_t>> steps_;
  std::vector<std::jthread> threads_;
};

}  // namespace rdmapin::test
