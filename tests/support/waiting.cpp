#include "support/waiting.hpp"

#include <thread>

namespace rdmapin::test {
namespace {

bool happens_within(std::chrono::milliseconds period, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + period;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return true;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  return happens_within(kPatience, condition);
}

bool stays(const std::function<bool()>& condition, std::chrono::milliseconds period) {
  return !happens_within(period, [&] { return !condition(); });
}

void Gate::pass() {
  std::unique_lock lock{mutex_};
  reached_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, 2 * kPatience, [&] { return open_; });
}

void Gate::open() {
  const std::lock_guard lock{mutex_};
  open_ = true;
  changed_.notify_all();
}

bool Gate::wait_for_arrival() {
  std::unique_lock lock{mutex_};
  return changed_.wait_for(lock, kPatience, [&] { return reached_; });
}

}  // namespace rdmapin::test
