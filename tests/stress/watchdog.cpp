#include "stress/watchdog.hpp"

#include <unistd.h>

#include <csignal>
#include <string_view>

namespace rdmapin::test {
namespace {

constexpr std::chrono::milliseconds kTick{20};
constexpr std::chrono::seconds kLongestStep{30};

void report_hang(std::string_view step) {
  using std::string_view_literals::operator""sv;
  for (const std::string_view text : {"hangs: 1, no progress in: "sv, step, "\n"sv}) {
    if (write(STDERR_FILENO, text.data(), text.size()) < 0) break;
  }
  // Only a fatal signal frees a thread that waits for a userfaultfd. This one leaves a core.
  kill(getpid(), SIGABRT);
}

}  // namespace

Watchdog::Watchdog(std::size_t lanes) : lanes_(lanes), thread_([this] { watch(); }) {}

Watchdog::~Watchdog() {
  done_ = true;
  thread_.join();
}

// Relaxed, so that watching orders nothing that ThreadSanitizer should see as a race.
void Watchdog::begin(std::size_t lane, const char* step) {
  lanes_.at(lane).step.store(step, std::memory_order_relaxed);
  lanes_.at(lane).steps.fetch_add(1, std::memory_order_relaxed);
}

void Watchdog::watch() {
  while (!done_) {
    std::this_thread::sleep_for(kTick);
    for (Lane& lane : lanes_) {
      const std::uint64_t steps = lane.steps.load(std::memory_order_relaxed);
      const char* const step = lane.step.load(std::memory_order_relaxed);
      if (step == nullptr || steps != lane.steps_seen) {
        lane.steps_seen = steps;
        lane.stuck_for = {};
      } else if ((lane.stuck_for += kTick) >= kLongestStep) {
        return report_hang(step);
      }
    }
  }
}

}  // namespace rdmapin::test
