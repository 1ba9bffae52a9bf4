#include "memory/pool.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <chrono>

#include "memory/fit.hpp"
#include "os/process.hpp"
#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

using Clock = std::chrono::steady_clock;

// A fence costs about as much as this many calls under the lock. Keeping the shelves closed for
// that long stops a pool that is nearly empty from paying for one at every get.
constexpr std::uint32_t kCallsAfterFence = 256;
constexpr std::uint64_t kUsualShelf = 64;
constexpr std::uint8_t kMostDoublings = 3;
// A shelf starts with at most this fraction of a pool.
constexpr std::uint64_t kShelvesInPool = 4;

Clock::time_point deadline_after(std::uint64_t nanoseconds) {
  constexpr std::uint64_t kOverACentury = std::uint64_t{1} << 62;
  return Clock::now() + std::chrono::nanoseconds(std::min(nanoseconds, kOverACentury));
}

}  // namespace

Pool::Pool(Cache& cache, const PoolLayout& layout, const Explainer& explainer)
    : shelf_pages_(kMostThreads * sizeof(void*), ZeroPages::Use::wiped_on_fork),
      shelves_(shelf_pages_.as<Shelf*>()),
      layout_(layout),
      stride_inverse_(UINT64_MAX / layout.stride),
      generation_(process_generation()),
      cache_(cache),
      explainer_(explainer),
      can_fence_(can_fence_all_threads()) {}

Result<std::unique_ptr<Pool>> Pool::create(Cache& cache, const rdmapin_pool_options& options,
                                           const Explainer& explainer) {
  const auto layout = PoolLayout::from(options, cache.devices());
  if (!layout) return layout.error();
  auto pool = std::make_unique<Pool>(cache, *layout, explainer);
  Lock lock{pool->mutex_};
  // One arena, unless its pages made the keys shorter than the devices allow.
  while (pool->buffers_ < layout->buffers) {
    const std::uint64_t missing = layout->buffers - pool->buffers_;
    if (auto error = pool->grow(lock, missing, missing)) return *std::move(error);
  }
  return pool;
}

void Pool::DetachAndDelete::operator()(Arena* arena) const noexcept {
  const std::unique_ptr<Arena> owned{arena};
  try {
    owned->detach();
  } catch (const std::bad_alloc&) {
    return;  // an arena that is still attached keeps its memory, which is safe
  }
}

bool Pool::inherited() const { return generation_ != process_generation(); }

std::optional<Error> Pool::get(bool receiver, std::optional<std::uint64_t> timeout_ns,
                               rdmapin_segment& out) {
  std::optional<Clock::time_point> deadline;
  std::optional<Error> growth;
  Lock lock{mutex_};
  const std::uint64_t failed_before = failed_growths_;
  for (;;) {
    if (spare() == 0) empty_shelves();
    if ((receiver ? shared_.size() : spare()) != 0) break;

    if (!deadline) deadline = deadline_after(timeout_ns.value_or(0));
    const bool nobody_grows = grower_ == std::thread::id{};
    if (nobody_grows && !growth && buffers_ < layout_.max_buffers) {
      const std::uint64_t step = layout_.grow_buffers != 0 ? layout_.grow_buffers : buffers_;
      growth = grow(lock, std::clamp<std::uint64_t>(step, 1, layout_.max_buffers - buffers_), 1);
      continue;
    }
    // A growth is worth waiting for, unless one has just failed, or it may be waiting for this
    // thread's callback.
    const bool another_grows = !nobody_grows && grower_ != std::this_thread::get_id() &&
                               failed_growths_ == failed_before && !DeviceSet::inside_call();
    if (!another_grows && Clock::now() >= *deadline) return refuse(timeout_ns, growth);
    std::condition_variable& changed = receiver ? for_receivers_ : for_senders_;
    ++waiters_;
    changed.wait_until(lock, another_grows ? deadline_after(RDMAPIN_POOL_FOREVER) : *deadline);
    --waiters_;
  }
  hand_out(*shared_.back(), out);
  shared_.pop_back();
  if (Shelf* const shelf = open_own_shelf()) stock(*shelf);
  return std::nullopt;
}

std::optional<Error> Pool::put(const void* addr) {
  const Place place = place_of(addr);
  if (place.run == nullptr) return foreign(addr);
  PoolSlot& slot = place.run->slots[place.index];
  if (place.offset != 0) {
    return invalid_argument(
        fmt::format("{} is {} bytes into the buffer at {}", addr, place.offset, slot.addr),
        "put back the address that the get gave");
  }
  const Lock lock{mutex_};
  if (!slot.is_out()) {
    return invalid_argument(fmt::format("the buffer at {} is already in the pool", addr),
                            "put each buffer back once, and only after a successful get");
  }
  share(slot);
  if (Shelf* const shelf = open_own_shelf()) {
    shelf->overflowed |= shelf->size() >= shelf->capacity;
    unload(*shelf, shelf->capacity / 2);
  }
  return std::nullopt;
}

void Pool::share(PoolSlot& slot) {
  // Two puts at the same moment can leave a buffer on two shelves.
  if (slot.state.load(std::memory_order_relaxed) == PoolSlot::State::shared) return;
  slot.become(PoolSlot::State::shared);
  shared_.push_back(&slot);
  if (waiters_ == 0) return;
  for_receivers_.notify_one();
  if (spare() != 0) for_senders_.notify_one();
}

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
  Shelf* const own = shelves_[thread_number];
  if (own != nullptr) unload(*own, 0);
  if (spare() != 0 || !std::exchange(any_shelf_open_, false)) return;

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

std::optional<Error> Pool::grow(Lock& lock, std::uint64_t count, std::uint64_t least) {
  // The lock is dropped while it lives.
  class Growing {
   public:
    Growing(Pool& pool, Lock& held) : pool_(pool), lock_(held) {
      pool_.grower_ = std::this_thread::get_id();
      lock_.unlock();
    }
    Growing(const Growing&) = delete;
    Growing& operator=(const Growing&) = delete;
    ~Growing() {
      lock_.lock();
      pool_.grower_ = {};
      pool_.for_receivers_.notify_all();
      pool_.for_senders_.notify_all();
    }

   private:
    Pool& pool_;
    Lock& lock_;
  };

  const std::uint64_t room = layout_.max_buffers - buffers_;
  Slab slab;
  std::optional<Error> error;
  {
    const Growing growing{*this, lock};
    const rdmapin_arena_options options = layout_.arena_for(count, least);
    error = make_slab(options, room, slab);
    // Keys end on page boundaries, so huge pages can make them too short for a buffer.
    if (error && error->code == -E2BIG && options.pages == RDMAPIN_PAGES_AUTO) {
      rdmapin_arena_options small = options;
      small.pages = RDMAPIN_PAGES_4K;
      error = make_slab(small, room, slab);
    }
  }
  if (error) {
    ++failed_growths_;
  } else {
    adopt(std::move(slab));
  }
  return error;
}

std::optional<Error> Pool::make_slab(const rdmapin_arena_options& options, std::uint64_t most,
                                     Slab& out) const {
  // With small buffers, the slots take as much memory as the arena.
  const auto no_room_for_slots = [&](std::uint64_t arena_bytes) -> std::optional<Error> {
    const std::uint64_t bytes = saturating_multiply(std::min(most, arena_bytes / layout_.stride),
                                                    sizeof(PoolSlot) + 2 * sizeof(void*));
    return bytes < kMiB ? std::nullopt : Fit{&cache_, options, explainer_}.memory_obstacle(bytes);
  };
  if (auto error = no_room_for_slots(options.min_size != 0 ? options.min_size : options.size))
    return error;
  auto arena = Arena::create(&cache_, options, explainer_);
  if (!arena) return arena.error();
  Slab slab;
  slab.arena.reset(arena->release());
  if (auto error = no_room_for_slots(slab.arena->range().size())) return error;
  slab.runs = layout_.cut(*slab.arena, most);
  if (slab.runs.empty()) return layout_.no_buffer_fits();
  out = std::move(slab);
  return std::nullopt;
}

void Pool::adopt(Slab slab) {
  std::uint64_t total = buffers_;
  for (const PoolRun& run : slab.runs) total += run.slots.size();
  if (total > shared_.capacity()) shared_.reserve(total + buffers_);
  std::list<Slab> node;
  std::vector<PoolRun>& runs = node.emplace_back(std::move(slab)).runs;
  index_.add(runs);

  slabs_.splice(slabs_.end(), node);
  buffers_ = total;
  // Backwards, so that the lowest address is handed out first.
  for (std::size_t run = runs.size(); run-- != 0;) {
    std::vector<PoolSlot>& slots = runs[run].slots;
    for (std::size_t slot = slots.size(); slot-- != 0;) shared_.push_back(&slots[slot]);
  }
}

Pool::Place Pool::place_of(const void* addr) const {
  const auto at = reinterpret_cast<std::uint64_t>(addr);
  PoolRun* const run = index_.find(at);
  if (run == nullptr) return {};
  const std::uint64_t distance = at - run->range.begin;
  const Place place{run, distance / layout_.stride, distance % layout_.stride};
  return place.offset < layout_.buffer_size ? place : Place{};
}

std::optional<Error> Pool::segment(const void* addr, std::size_t device,
                                   rdmapin_segment& out) const {
  const Place place = place_of(addr);
  if (place.run == nullptr) return foreign(addr);
  if (device >= place.run->segments.size()) {
    return invalid_argument(
        fmt::format("there is no device {}: the pool has {}", device, place.run->segments.size()),
        "count devices from 0, in the order that the cache was given them");
  }
  const rdmapin_segment& first = place.run->segments[device];
  out = {const_cast<void*>(addr), layout_.buffer_size - place.offset,
         first.remote_addr + place.index * layout_.stride + place.offset, first.keys};
  return std::nullopt;
}

rdmapin_pool_stats Pool::stats() {
  const Lock lock{mutex_};
  return count_buffers();
}

rdmapin_pool_stats Pool::count_buffers() const {
  std::uint64_t cached = 0;
  for (const Shelf& shelf : all_shelves_) cached += shelf.size();
  // A buffer on its way from one shelf to another may be counted on both.
  const std::uint64_t idle = std::min(buffers_, shared_.size() + cached);
  return {.buffer_size = layout_.buffer_size,
          .buffers = buffers_,
          .max_buffers = layout_.max_buffers,
          .reserve = layout_.reserve,
          .out = buffers_ - idle,
          .idle = idle,
          .cached = cached,
          .arenas = slabs_.size(),
          .failed_growths = failed_growths_,
          .waiters = waiters_,
          .refusals = refusals_};
}

std::optional<Error> Pool::close() {
  const rdmapin_pool_stats now = stats();
  const bool growing = [&] {
    const Lock lock{mutex_};
    return grower_ != std::thread::id{};
  }();
  if (now.out != 0 || now.waiters != 0 || growing) {
    return Error{-EBUSY, Cause::in_use,
                 fmt::format("the pool is in use: {} of {} buffers out, {} waiting", now.out,
                             now.buffers, now.waiters),
                 "put every buffer back first"};
  }
  for (Shelf& shelf : all_shelves_) {
    shelf.open = false;
    unload(shelf, 0);
    shelf.slots = {};
    shelf.run_bytes = 0;
  }
  std::optional<Error> error;
  std::size_t runs_gone = 0;
  try {
    while (!slabs_.empty() && !(error = slabs_.back().arena->detach()))
      runs_gone += drop_last_slab();
  } catch (const std::bad_alloc&) {
    carry_on_without(runs_gone);
    throw;
  }
  if (error) carry_on_without(runs_gone);
  return error;
}

std::size_t Pool::drop_last_slab() {
  const std::size_t runs = slabs_.back().runs.size();
  slabs_.pop_back();
  return runs;
}

void Pool::carry_on_without(std::size_t runs_gone) {
  // A detach can fail and still have ended the keys.
  if (slabs_.back().arena->info().keys == 0) runs_gone += drop_last_slab();
  index_.remove_last(runs_gone);
  shared_.clear();
  for (Slab& slab : slabs_) {
    for (PoolRun& run : slab.runs) {
      for (PoolSlot& slot : run.slots) shared_.push_back(&slot);
    }
  }
  buffers_ = shared_.size();
}

Error Pool::foreign(const void* addr) const {
  return invalid_argument(
      fmt::format("{} is in no buffer of this pool of {}-byte buffers", addr, layout_.buffer_size),
      "pass the pool that the buffer came from");
}

Error Pool::refuse(std::optional<std::uint64_t> timeout_ns, const std::optional<Error>& growth) {
  ++refusals_;
  const rdmapin_pool_stats now = count_buffers();
  Error error{timeout_ns ? -ETIMEDOUT : -EAGAIN, Cause::pool_empty,
              timeout_ns ? fmt::format("no buffer came back in {:g} ms",
                                       static_cast<double>(*timeout_ns) / 1e6)
                         : "no buffer is free",
              "put buffers back sooner, keep fewer transfers in flight, or raise max_buffers"};
  error.message += fmt::format(
      ": {} of {} buffers of {} are out, {} of a reserve of {} are left for receivers, and {} "
      "other threads wait",
      now.out, now.buffers, format_size(now.buffer_size), shared_.size(), now.reserve, now.waiters);
  if (now.cached != 0) {
    error.message +=
        fmt::format("; {} stay with other threads, as membarrier is now refused", now.cached);
  }
  if (growth) {
    error.message +=
        fmt::format("; the pool could not grow ({}): {}", id_of(growth->cause), growth->message);
    error.remedy = growth->remedy;
  }
  return error;
}

}  // namespace rdmapin::core
