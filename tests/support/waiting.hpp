#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace rdmapin::test {

// Far beyond any deadline of the library, so that a loaded or emulated machine still passes.
inline constexpr std::chrono::seconds kPatience{10};

// Polls until the condition holds; false if it never did.
bool eventually(const std::function<bool()>& condition);

// Whether the condition goes on holding for long enough that background work would have shown.
bool stays(const std::function<bool()>& condition,
           std::chrono::milliseconds period = std::chrono::milliseconds{200});

// Stops threads at a chosen point, so that a test can act while they are there.
class Gate {
 public:
  // Blocks until the gate is open. Gives up in the end, so that a failed test does not hang.
  void pass();
  void open();
  // False if no thread came.
  bool wait_for_arrival();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = false;
  bool reached_ = false;
};

}  // namespace rdmapin::test
