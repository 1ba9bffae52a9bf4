#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <vector>

namespace rdmapin::bench {

using Clock = std::chrono::steady_clock;

inline double nanoseconds(Clock::duration time) {
  return std::chrono::duration<double, std::nano>(time).count();
}

double quantile(std::vector<double> samples, double fraction);

// Both have Google Benchmark repeat a batch for at least `seconds` of wall time, and return
// nanoseconds an operation.
double time_batches(double seconds, std::size_t operations, const std::function<void()>& batch);
// For a batch that needs untimed set-up: it returns the time that counts.
double time_passes(double seconds, std::size_t operations,
                   const std::function<Clock::duration()>& pass);

}  // namespace rdmapin::bench
