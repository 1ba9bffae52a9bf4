#include "liveness/busy_threads.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "stress/footprint.hpp"

namespace rdmapin::test {

bool runs_slowly() { return kSanitized || std::getenv("RDMAPIN_TEST_GUEST") != nullptr; }

std::size_t scaled(std::size_t count) { return runs_slowly() ? (count + 9) / 10 : count; }

BusyThreads::BusyThreads(std::size_t count, const char* name, std::function<void(std::size_t)> step)
    : step_(std::move(step)), watchdog_(count), steps_(count) {
  for (std::size_t lane = 0; lane < count; ++lane) {
    threads_.emplace_back([this, lane, name] { repeat(lane, name); });
  }
  await_steps_by_each(1);
}

void BusyThreads::await_steps_by_each(std::size_t steps) const {
  for (const auto& done : steps_) {
    while (done < steps && !stopping_) std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

void BusyThreads::repeat(std::size_t lane, const char* name) {
  try {
    for (; !stopping_; ++steps_[lane]) {
      watchdog_.begin(lane, name);
      step_(lane);
    }
  } catch (const std::exception& error) {
    ADD_FAILURE() << name << ": " << error.what();
    stopping_ = true;
  }
}

}  // namespace rdmapin::test
