// What a hit executes. Unlike a time, that means the same under an emulator.
#include "harness/memory.hpp"
#include "harness/stepping.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::size_t kSteppedUses = 100;

void serve_steps(Worker& worker, std::size_t entries, std::size_t Steps::*figure) {
  const Layout layout{entries, page_size()};
  need_lockable(kCachesInARow * layout.pinned());
  const Mapping memory(layout.span());
  layout.touch(memory.data());
  Device device(entries + kSpareRegions);
  const auto contender = worker.open(device, {entries + kSpareRegions});
  contender->expect({memory.data(), layout.span()}, layout.stride());
  contender->use({memory.data(), layout.offsets(), layout.entry_bytes});
  std::vector<std::uint32_t> order = layout.random_order(layout.entry_bytes);
  order.resize(kSteppedUses);
  const auto use_all = [&] { contender->use({memory.data(), order, layout.entry_bytes}); };
  const OnlyHits hits(*contender, device);
  Worker::serve([&] {
    use_all();
    return hits.checked(static_cast<double>(count_steps(use_all).*figure) / kSteppedUses);
  });
}

Row steps_row(const char* name, const char* unit, std::size_t entries, std::size_t Steps::*figure) {
  return {.name = name,
          .unit = unit,
          .contenders = modes_and({"arena", kUcx, "libfabric", "floor"}),
          .run = [=](Worker& worker) { serve_steps(worker, entries, figure); },
          .slow_samples = 3,
          .table = "What a hit executes"};
}

}  // namespace

std::vector<Row> counted_rows() {
  return {steps_row("steps/1", "instructions", 1, &Steps::instructions),
          steps_row("steps/1000", "instructions", 1000, &Steps::instructions),
          steps_row("calls/1000", "system calls", 1000, &Steps::system_calls)};
}

}  // namespace rdmapin::bench
