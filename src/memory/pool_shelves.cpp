// Opening, filling and emptying the threads' shelves. All of it runs under the pool's lock.
#include <algorithm>

#include "memory/pool.hpp"
#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

// A fence costs about as much as this many calls under the lock. Keeping the shelves closed for
// that long stops a pool that is nearly empty from paying for one at every get.
constexpr std::uint32_t kCallsAfterFence = 256;
constexpr std::uint64_t kUsualShelf = 64;
constexpr std::uint8_t kMostDoublings = 3;
// A shelf starts with at most this fraction of a pool.
constexpr std::uint64_t kShelvesInPool = 4;

}  // namespace

// Null if the thread must do without one for now.
Pool::Shelf* Pool::open_own_shelf() noexcept {
  if (!can_fence_) {
    if (Shelf* const stranded = shelves_[thread_number]) unload(*stranded, 0);
    return nullptr;
  }
  if (calls_until_opening_ != 0) --calls_until_opening_;
  if (calls_until_opening_ != 0 || waiters_ != 0 || spare() == 0) return nullptr;
  if (thread_number == 0 && !assign_thread_number()) return nullptr;
  Shelf*& shelf = shelves_[thread_number];
  try {
    if (shelf == nullptr) shelf = &all_shelves_.emplace_back();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  const std::uint64_t usual = std::min((buffers_ - layout_.reserve) / kShelvesInPool, kUsualShelf);
  shelf->capacity = static_cast<std::uint32_t>(
      std::clamp<std::uint64_t>(usual << shelf->doublings, 1, Shelf::kMost));
  shelf->open.store(true, std::memory_order_relaxed);
  any_shelf_open_ = true;
  return shelf;
}

void Pool::stock(Shelf& shelf) {
  if (std::exchange(shelf.overflowed, false) && shelf.doublings < kMostDoublings) ++shelf.doublings;
  const std::uint64_t wanted = std::min<std::uint64_t>(shelf.capacity, spare()) / 2;
  std::uint32_t count = shelf.size();
  for (; count < wanted; ++count) {
    shared_.back()->become(PoolSlot::State::cached);
    shelf.slots[count] = shared_.back();
    shared_.pop_back();
  }
  shelf.resize(count);
}

void Pool::unload(Shelf& shelf, std::uint32_t keep) {
  std::uint32_t count = shelf.size();
  while (count > keep) share(*shelf.slots[--count]);
  shelf.resize(count);
}

void Pool::empty_shelves() {
  if (Shelf* const own = shelves_[thread_number]) unload(*own, 0);
  if (spare() == 0) close_shelves();
}

void Pool::close_shelves() {
  Shelf* const own = shelves_[thread_number];
  if (own != nullptr) unload(*own, 0);
  if (!std::exchange(any_shelf_open_, false)) return;

  bool others_were_open = false;
  for (Shelf& shelf : all_shelves_) {
    if (shelf.open.exchange(false) && &shelf != own) others_were_open = true;
  }
  if (!others_were_open) return;
  if (!fence_all_threads()) {
    // A sandbox was entered since the pool was made. Each owner's next call unloads its shelf.
    can_fence_ = false;
    return;
  }
  calls_until_opening_ = kCallsAfterFence;
  for (Shelf& shelf : all_shelves_) {
    for (Backoff backoff; shelf.busy.load(std::memory_order_acquire);) backoff.pause();
    unload(shelf, 0);
    shelf.doublings = 0;
  }
}

}  // namespace rdmapin::core
