#include "harness/timing.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>

#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

class LastRun final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) nanoseconds_ = run.GetAdjustedRealTime();
  }
  double nanoseconds() const { return nanoseconds_; }

 private:
  double nanoseconds_ = 0;
};

double run_registered(std::size_t operations) {
  LastRun last;
  benchmark::RunSpecifiedBenchmarks(&last, "all");
  benchmark::ClearRegisteredBenchmarks();
  require(last.nanoseconds() > 0, "Google Benchmark reported no time");
  return last.nanoseconds() / static_cast<double>(operations);
}

}  // namespace

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double rank = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], rank - std::floor(rank));
}

double time_batches(double seconds, std::size_t operations, const std::function<void()>& batch) {
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) batch();
  };
  benchmark::RegisterBenchmark("batches", body)->MinTime(seconds)->UseRealTime();
  return run_registered(operations);
}

double time_passes(double seconds, std::size_t operations,
                   const std::function<Clock::duration()>& pass) {
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) {
      state.SetIterationTime(std::chrono::duration<double>(pass()).count());
    }
  };
  benchmark::RegisterBenchmark("passes", body)->MinTime(seconds)->UseManualTime();
  return run_registered(operations);
}

}  // namespace rdmapin::bench
