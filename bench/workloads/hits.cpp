// The time of one acquire and release that hits.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <future>

#include "harness/memory.hpp"
#include "harness/outcome.hpp"
#include "harness/timing.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::size_t kBufferBytes = 64 * kKiB;  // also the largest base page
constexpr std::size_t kInsideBytes = 256;

void serve_hits(Worker& worker, std::byte* base, const Layout& layout, std::size_t length) {
  need_lockable(kCachesInARow * layout.pinned());
  need_memory((kCachesInARow + 2) * layout.pinned());
  const std::vector<std::uint32_t> offsets = layout.random_order(length);
  const Uses order{base, offsets, length};
  Device device(layout.entries + kSpareRegions);
  const auto contender = worker.open(device, {layout.entries + kSpareRegions});
  if (worker.contender() != "floor") layout.touch(base);
  contender->expect({base, layout.span()}, layout.stride());
  if (contender->caches()) contender->use({base, layout.offsets(), layout.entry_bytes});
  const OnlyHits hits(*contender, device);
  std::size_t next = 0;
  Worker::serve([&] {
    // The other contenders have had the processor's caches since the last sample.
    if (worker.contender() != "no-cache" && layout.entries > 1) contender->use(order);
    return hits.checked(time_batches(worker.seconds(), kBatch, [&] {
      contender->use({base, order.offsets.subspan(next, kBatch), length});
      next = (next + kBatch) % offsets.size();
    }));
  });
}

Row mapped_row(const char* name, Layout layout, std::size_t length, double factor = 0.6) {
  return {name, "ns", hit_contenders(), {mapped_hit_target(factor)}, [=](Worker& worker) {
            const Mapping memory(layout.span());
            serve_hits(worker, memory.data(), layout, length);
          }};
}

// Takes twice kBufferBytes, to leave room for alignment.
void serve_buffer(Worker& worker, void* room) {
  std::size_t size = 2 * kBufferBytes;
  auto* base = static_cast<std::byte*>(std::align(page_size(), kBufferBytes, room, size));
  serve_hits(worker, base, {1, kBufferBytes}, kBufferBytes);
}

void serve_heap(Worker& worker) {
  // malloc would be free to use mmap.
  void* room = sbrk(2 * kBufferBytes);
  if (reinterpret_cast<std::intptr_t>(room) == -1) throw Skip("the brk heap cannot grow");
  serve_buffer(worker, room);
}

void serve_stack(Worker& worker) {
  std::array<std::byte, 2 * kBufferBytes> room{};
  serve_buffer(worker, room.data());
}

void serve_malloc(Worker& worker) {
  // Below malloc's threshold for a mapping of its own.
  const std::unique_ptr<void, void (*)(void*)> buffer(std::aligned_alloc(page_size(), kBufferBytes),
                                                      std::free);
  require(buffer != nullptr, "out of memory");
  serve_hits(worker, static_cast<std::byte*>(buffer.get()), {1, kBufferBytes}, kBufferBytes);
}

template <void (*kServe)(Worker&)>
void on_a_thread(Worker& worker) {
  std::async(std::launch::async, kServe, std::ref(worker)).get();
}

Row unprobed_row(const char* name, void (*run)(Worker&)) {
  return {name, "ns", modes_and({kUcx, "no-cache"}), {{modes_and({}), "0.6x UCX", kUcx, 0.6}}, run};
}

}  // namespace

std::vector<Row> hit_rows() {
  const std::size_t page = page_size();
  return {
      mapped_row("hit/1", {1, page}, page),
      mapped_row("hit/1000", {1000, page}, page),
      mapped_row("hit/100000", {100'000, page}, page, 0.25),
      mapped_row("inside/1x1M", {1, kMiB}, kInsideBytes),
      mapped_row("inside/1x64M", {1, 64 * kMiB}, kInsideBytes),
      mapped_row("inside/1000x64K", {1000, kBufferBytes}, kInsideBytes),
  };
}

std::vector<Row> unprobed_hit_rows() {
  return {
      unprobed_row("hit/heap", serve_heap),
      unprobed_row("hit/stack", serve_stack),
      unprobed_row("hit/thread-heap", on_a_thread<serve_malloc>),
      unprobed_row("hit/thread-stack", on_a_thread<serve_stack>),
  };
}

}  // namespace rdmapin::bench
