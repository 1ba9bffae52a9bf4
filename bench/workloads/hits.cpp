// The time of one acquire and release that hits.
#include <unistd.h>

#include <array>
#include <random>

#include "harness/memory.hpp"
#include "harness/outcome.hpp"
#include "harness/timing.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kBatch = 1024;
constexpr std::size_t kBufferBytes = 64 * kKiB;  // also the largest base page
constexpr std::size_t kInsideBytes = 256;

// Uses of `length` bytes, at random places in random entries. It is the same in every process, and
// too long for a branch predictor to learn.
std::vector<std::uint32_t> random_order(const Layout& layout, std::size_t length) {
  constexpr std::size_t kStep = 64;
  const std::vector<std::uint32_t> starts = layout.offsets();
  const std::size_t places = (layout.entry_bytes - length) / kStep + 1;
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<std::uint32_t> order(kBatch * (layout.entries > 10'000 ? 256 : 32));
  for (std::uint32_t& offset : order) {
    offset = starts[random() % starts.size()];
    offset += static_cast<std::uint32_t>(random() % places * kStep);
  }
  return order;
}

void serve_hits(Worker& worker, std::byte* base, const Layout& layout, std::size_t length) {
  need_lockable(kCachesInARow * layout.pinned());
  const std::vector<std::uint32_t> order = random_order(layout, length);
  Device device(layout.entries + kSpareRegions);
  const auto contender = worker.open(device, layout.entries + kSpareRegions);
  layout.touch(base);
  if (contender->caches()) contender->use({base, layout.offsets(), layout.entry_bytes});
  const std::uint64_t registered = device.registrations();
  std::size_t next = 0;
  Worker::serve([&] {
    // The other contenders have had the processor's caches since the last sample.
    if (contender->caches() && layout.entries > 1) contender->use({base, order, length});
    const double time = time_batches(worker.seconds(), kBatch, [&] {
      contender->use({base, std::span(order).subspan(next, kBatch), length});
      next = (next + kBatch) % order.size();
    });
    require(!contender->caches() || device.registrations() == registered,
            "a use that should have hit reached the device");
    return time;
  });
}

Target faster_than_ucx(const char* subject) {
  return {subject, "at most 0.8x UCX", {"ucx", "ucx-lru"}, 0.8};
}

Row mapped_row(const char* name, Layout layout, std::size_t length) {
  return {name,
          "ns",
          {"fast", "strict", "manual", "ucx", "ucx-lru", "no-cache", "floor", "probe"},
          {faster_than_ucx("fast"),
           {"strict", "at most 0.8x UCX + probe", {"ucx", "ucx-lru"}, 0.8, "probe"}},
          [=](Worker& worker) {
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

Row unprobed_row(const char* name, void (*run)(Worker&)) {
  return {name,
          "ns",
          {"fast", "strict", "manual", "ucx", "ucx-lru", "no-cache"},
          {faster_than_ucx("fast"), faster_than_ucx("strict")},
          run};
}

}  // namespace

std::vector<Row> hit_rows() {
  const std::size_t page = page_size();
  return {
      mapped_row("hit/1", {1, page}, page),
      mapped_row("hit/1000", {1000, page}, page),
      mapped_row("hit/100000", {100'000, page}, page),
      mapped_row("inside/1x1M", {1, kKiB * kKiB}, kInsideBytes),
      mapped_row("inside/1x64M", {1, 64 * kKiB * kKiB}, kInsideBytes),
      mapped_row("inside/1000x64K", {1000, kBufferBytes}, kInsideBytes),
      unprobed_row("hit/heap", serve_heap),
      unprobed_row("hit/stack", serve_stack),
  };
}

}  // namespace rdmapin::bench
