#include "cache/janitor.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

// The pause before a sweep lets many deaths share one wake-up and one fence.
constexpr std::chrono::milliseconds kShortestPause{5};
constexpr std::chrono::milliseconds kLongestPause{160};

}  // namespace

Janitor::Janitor(std::function<Outcome()> sweep)
    : sweep_(std::move(sweep)), thread_(start_quiet_thread("rdmapin-sweep", [this] { run(); })) {}

void Janitor::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Janitor::wake() {
  const std::lock_guard lock{mutex_};
  wanted_ = true;
  if (std::exchange(asleep_, false)) changed_.notify_one();
}

void Janitor::run() {
  auto pause = kShortestPause;
  std::unique_lock lock{mutex_};
  for (;;) {
    asleep_ = !wanted_;
    changed_.wait(lock, [&] { return wanted_ || stopping_; });
    if (changed_.wait_for(lock, pause, [&] { return stopping_; })) return;
    wanted_ = false;
    lock.unlock();
    const Outcome outcome = sweep_();
    lock.lock();
    // After progress it looks once more, so that steady churn never has to wake it.
    wanted_ |= outcome != Outcome::finished;
    pause = outcome == Outcome::blocked ? std::min(2 * pause, kLongestPause) : kShortestPause;
  }
}

}  // namespace rdmapin::core
