// Threads that hit the same buffer at the same time.
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "harness/memory.hpp"
#include "harness/outcome.hpp"
#include "harness/timing.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::size_t kUsesBetweenClocks = 256;

void stay_on(std::size_t cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
}

}  // namespace

std::vector<std::size_t> allowed_processors() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::size_t> result;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) result.push_back(cpu);
  }
  return result;
}

// Google Benchmark gives each thread its own clock, by which threads that take turns would seem to
// scale.
double rate(Contender& contender, const Uses& batch, std::span<const std::size_t> processors,
            double seconds) {
  const std::chrono::duration<double> window(seconds);
  std::atomic<std::size_t> absent = processors.size();
  std::atomic<Clock::time_point> start{};
  const auto count_uses = [&](std::size_t cpu) {
    stay_on(cpu);
    if (--absent == 0) start = Clock::now();
    while (start.load() == Clock::time_point{}) sched_yield();
    const auto end = start.load() + window;
    std::size_t uses = 0;
    for (; Clock::now() < end; uses += batch.offsets.size()) contender.use(batch);
    return uses;
  };
  std::vector<std::future<std::size_t>> threads;
  for (const std::size_t cpu : processors) {
    threads.push_back(std::async(std::launch::async, count_uses, cpu));
  }
  std::size_t uses = 0;
  for (auto& thread : threads) uses += thread.get();
  return static_cast<double>(std::max<std::size_t>(uses, 1)) / (seconds * 1e6);
}

namespace {

enum class Figure { kOneThread, kTwoThreads, kScaling };

void serve_threads(Worker& worker, Figure figure) {
  const std::vector<std::size_t> processors = allowed_processors();
  if (processors.size() < 2) throw Skip("needs two processors");
  const Mapping page(page_size());
  Device device(kSpareRegions);
  const auto contender = worker.open(device, kSpareRegions);
  const std::vector<std::uint32_t> same_place(kUsesBetweenClocks);
  const Uses batch{page.data(), same_place, page_size()};
  contender->use(batch);
  const std::uint64_t registered = device.registrations();
  const auto rate_of = [&](std::size_t threads) {
    const double result =
        rate(*contender, batch, std::span(processors).first(threads), 2 * worker.seconds());
    require(device.registrations() == registered, "a use that should have hit reached the device");
    return result;
  };
  Worker::serve([&] {
    if (figure == Figure::kScaling) return rate_of(2) / rate_of(1);
    return rate_of(figure == Figure::kOneThread ? 1 : 2);
  });
}

// Not ucx-lru: after two threads have shared a region, UCX 1.22 spins for good in its teardown.
Row row(const char* name, const char* unit, Figure figure, std::vector<Target> targets = {}) {
  return {name,
          unit,
          {"fast", "strict", "manual", "ucx", "floor"},
          std::move(targets),
          [=](Worker& worker) { serve_threads(worker, figure); }};
}

}  // namespace

std::vector<Row> thread_rows() {
  const Target scales{
      .subject = "fast", .wording = "at least 1.8x one thread", .offset = 1.8, .at_least = true};
  return {
      row("threads/1", "hits/µs", Figure::kOneThread),
      row("threads/2", "hits/µs", Figure::kTwoThreads),
      row("threads/scaling", "x", Figure::kScaling, {scales}),
  };
}

}  // namespace rdmapin::bench
