// Buffers that are allocated, written, sent once and freed; and memory that is never sent.
#include <fmt/core.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "harness/memory.hpp"
#include "harness/timing.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

// Dead regions may wait for a cache's background thread.
constexpr std::size_t kChurnRegions = 4096;

std::byte* map_buffer(std::size_t size, void* hint = nullptr) {
  void* data = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, "cannot map a buffer");
  return static_cast<std::byte*>(data);
}

void unmap_buffer(Contender& contender, std::byte* buffer, std::size_t size) {
  contender.before_unmap(buffer, size);
  munmap(buffer, size);
}

// Each life returns whether its memory went back to the kernel.
using Life = bool (*)(Contender&, std::size_t);

bool mapped_life(Contender& contender, std::size_t size) {
  std::byte* const buffer = map_buffer(size);
  touch_pages(buffer, size);
  contender.use({buffer, kOnce, size});
  unmap_buffer(contender, buffer, size);
  return true;
}

// A hook hears of a free only if it unmaps, which glibc does for a block outside its heap.
bool malloc_life(Contender& contender, std::size_t size) {
  auto* const buffer = static_cast<std::byte*>(std::malloc(size));
  require(buffer != nullptr, "out of memory");
  touch_pages(buffer, size);
  contender.use({buffer, kOnce, size});
  void* const heap_end = sbrk(0);
  const bool mapped = std::greater<void*>()(buffer, heap_end);
  if (mapped) {
    const std::size_t header = reinterpret_cast<std::uintptr_t>(buffer) % page_size();
    contender.before_unmap(buffer - header, header + malloc_usable_size(buffer));
  }
  std::free(buffer);
  require(std::greater_equal<>()(sbrk(0), heap_end), "the heap shrank, and no hook was told");
  return mapped;
}

void serve_churn(Worker& worker, Life life, std::size_t size) {
  // rdmapin watches one life in so many, and a sample must hold its share of those.
  const std::size_t lives = std::clamp<std::size_t>(256 * kMiB / size, 8, 512);
  // The modes that watch take this long to thin their watching out. The others settle at once.
  const std::string_view name = worker.contender();
  const bool watches = name == "strict" || name == "hooks" || name == "fast";
  const std::size_t lives_to_steady_state = watches ? std::max<std::size_t>(2 * lives, 40) : 4;
  need_lockable(4 * kCachesInARow * size);
  Device device(kChurnRegions);
  const auto contender = worker.open(device, {kChurnRegions});
  const auto microseconds_a_life = [&](std::size_t count) {
    const std::uint64_t before = device.registrations();
    std::size_t unmapped = 0;
    std::size_t lived = 0;
    const auto start = Clock::now();
    for (; nanoseconds(Clock::now() - start) < 1e9 * worker.seconds() || lived == 0;
         lived += count) {
      for (std::size_t i = 0; i < count; ++i) unmapped += life(*contender, size) ? 1U : 0U;
    }
    contender->settle();
    const double time = nanoseconds(Clock::now() - start);
    require(device.registrations() >= before + unmapped, "a new mapping hit");
    require(device.registrations() - device.deregistrations() <= kSpareRegions,
            "dead regions were left registered");
    return time / 1000 / static_cast<double>(lived);
  };
  microseconds_a_life(lives_to_steady_state);
  Worker::serve([&] { return microseconds_a_life(lives); });
}

Row churn_row(const char* source, Life life, std::size_t size) {
  const bool small = size < kMiB;
  return {fmt::format("churn/{}/{}{}", source, size / (small ? kKiB : kMiB), small ? 'K' : 'M'),
          "µs",
          modes_and({kUcx, "no-cache"}),
          {{{"strict"}, "1.2x no-cache", "no-cache", 1.2}, {{"manual"}, "1x UCX", kUcx}},
          [=](Worker& worker) { serve_churn(worker, life, size); },
          size < 64 * kMiB ? 9 : 5};
}

void serve_unregistered(Worker& worker) {
  constexpr std::size_t kSize = 64 * kKiB;
  const Layout layout{1000, page_size()};
  need_lockable(kCachesInARow * layout.pinned());
  const Mapping memory(layout.span());
  Device device(layout.entries + kSpareRegions);
  const auto contender = worker.open(device, {layout.entries + kSpareRegions});
  contender->use({memory.data(), layout.offsets(), layout.entry_bytes});
  // Away from other mappings: merging with one costs time, and only some processes have one near.
  std::byte* const apart = memory.data() + kGiB;
  Worker::serve([&] {
    const double time = time_batches(worker.seconds(), kBatch, [&] {
      for (std::size_t i = 0; i < kBatch; ++i) {
        unmap_buffer(*contender, map_buffer(kSize, apart), kSize);
      }
      contender->settle();
    });
    return time / 1000;
  });
}

}  // namespace

std::vector<Row> churn_rows() {
  constexpr std::array kSizes{64 * kKiB, 256 * kKiB, kMiB, 8 * kMiB, 64 * kMiB};
  std::vector<Row> rows;
  rows.reserve(2 * kSizes.size());
  for (const std::size_t size : kSizes) rows.push_back(churn_row("malloc", malloc_life, size));
  for (const std::size_t size : kSizes) rows.push_back(churn_row("mmap", mapped_life, size));
  return rows;
}

std::vector<Row> unregistered_rows() {
  return {{"unregistered/64K", "µs", modes_and({kUcx, "no-cache"}), {}, serve_unregistered}};
}

}  // namespace rdmapin::bench
