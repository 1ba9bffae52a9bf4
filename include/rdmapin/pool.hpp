// Pools for C++20, over pool.h, and a memory resource that keeps containers in registered memory.
#ifndef RDMAPIN_POOL_HPP
#define RDMAPIN_POOL_HPP

#include <rdmapin/pool.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <map>
#include <memory_resource>
#include <mutex>
#include <new>
#include <rdmapin/rdmapin.hpp>

namespace rdmapin {
inline namespace v1 {

using PoolOptions = rdmapin_pool_options;
using PoolStats = rdmapin_pool_stats;

// A buffer and its keys, which goes back to its pool when destroyed, on any thread.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : pool_(std::exchange(other.pool_, nullptr)), first_(std::exchange(other.first_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer taken(std::move(other));
    std::swap(pool_, taken.pool_);
    std::swap(first_, taken.first_);
    return *this;
  }
  ~Buffer() {
    if (*this) rdmapin_pool_put(pool_, first_.addr);
  }

  explicit operator bool() const noexcept { return first_.addr != nullptr; }
  std::byte* data() const noexcept { return static_cast<std::byte*>(first_.addr); }
  std::size_t size() const noexcept { return first_.length; }
  std::span<std::byte> bytes() const noexcept { return {data(), size()}; }

  // The whole buffer on device 0.
  const Segment& first() const noexcept { return first_; }
  Result<Segment> on_device(std::size_t device) const {
    return Result<Segment>::from_call(
        [&](Segment& out) { return rdmapin_pool_segment(pool_, first_.addr, device, &out); });
  }

  // Both leave it empty. After disown, as when the address travels in a work request, give that
  // address to Pool::put.
  Status put() { return Status::from_code(rdmapin_pool_put(pool_, disown())); }
  [[nodiscard]] void* disown() noexcept { return std::exchange(first_, {}).addr; }

 private:
  friend class Pool;

  rdmapin_pool* pool_ = nullptr;
  Segment first_{};
};

// Must outlive its buffers, and be closed or detached before its cache is destroyed.
class Pool : public detail::Owner<rdmapin_pool, rdmapin_pool_destroy> {
 public:
  // Sets options.struct_size itself.
  static Result<Pool> create(Cache& cache, PoolOptions options) {
    options.struct_size = sizeof options;
    return Result<Pool>::from_call(
        [&](Pool& out) { return rdmapin_pool_create(cache.get(), &options, out.slot()); });
  }

  Result<Buffer> take(std::uint32_t flags = 0) {
    return Result<Buffer>::from_call([&](Buffer& out) {
      out.pool_ = get();
      return rdmapin_pool_get(get(), flags, &out.first_);
    });
  }
  // Any duration will do, even hours::max(). One that is not positive does not wait.
  Result<Buffer> wait(std::chrono::duration<double, std::nano> timeout, std::uint32_t flags = 0) {
    const auto nanoseconds =
        static_cast<std::uint64_t>(timeout.count() > 0 ? std::min(timeout.count(), 1e19) : 0);
    return Result<Buffer>::from_call([&](Buffer& out) {
      out.pool_ = get();
      return rdmapin_pool_wait(get(), flags, nanoseconds, &out.first_);
    });
  }
  Status put(const void* addr) { return Status::from_code(rdmapin_pool_put(get(), addr)); }
  Status detach() { return Status::from_code(rdmapin_pool_detach(get())); }

  bool contains(const void* addr) const noexcept { return rdmapin_pool_contains(get(), addr) != 0; }
  Result<Segment> segment(const void* addr, std::size_t device = 0) const {
    return Result<Segment>::from_call(
        [&](Segment& out) { return rdmapin_pool_segment(get(), addr, device, &out); });
  }
  Result<PoolStats> stats() const {
    return Result<PoolStats>::from_call([&](PoolStats& out) {
      out.struct_size = sizeof out;
      return rdmapin_pool_query(get(), &out);
    });
  }
};

// What MemoryResource throws.
class AllocationError : public std::bad_alloc {
 public:
  explicit AllocationError(Status status) noexcept : status_(std::move(status)) {}
  const Error& error() const noexcept { return status_.error(); }
  const char* what() const noexcept override { return error().message.c_str(); }

 private:
  Status status_;
};

// Registered memory for std::pmr containers, from any thread. Blocks up to kLargestPooled come from
// a growing pool for each power of two; a larger one is an arena of its own. It must outlive its
// containers, and its cache must outlive it. Without exceptions, a failed allocation aborts.
class MemoryResource : public std::pmr::memory_resource {
 public:
  static constexpr std::size_t kLargestPooled = std::size_t{256} << 10;

  MemoryResource(Cache& cache, std::uint32_t rights, std::uint32_t pages = RDMAPIN_PAGES_AUTO)
      : cache_(cache.get()), rights_(rights), pages_(pages) {}
  MemoryResource(const MemoryResource&) = delete;
  MemoryResource& operator=(const MemoryResource&) = delete;
  // What is still allocated or leased stays registered, and leaks.
  ~MemoryResource() override {
    for (const auto& pool : pools_) {
      if (pool != nullptr) rdmapin_pool_destroy(pool);
    }
    destroy_freed();
  }

  // The keys from addr, anywhere in a block, to the end of its key or of the rounded-up block.
  Result<Segment> segment(const void* addr, std::size_t device = 0) const {
    for (const auto& pool : pools_) {
      if (rdmapin_pool_contains(pool, addr) == 0) continue;
      return Result<Segment>::from_call(
          [&](Segment& out) { return rdmapin_pool_segment(pool, addr, device, &out); });
    }
    const auto at = reinterpret_cast<std::uintptr_t>(addr);
    const std::lock_guard lock(mutex_);
    const auto block = large_.upper_bound(at);
    if (block == large_.end() || at < block->second.begin) {
      Result<Segment> foreign;
      static_cast<Status&>(foreign) = Status::invalid(
          "the address is in no block of this memory resource",
          "give the container this resource; a short string lies inside its own object");
      return foreign;
    }
    return Result<Segment>::from_call([&](Segment& out) {
      return rdmapin_arena_segment(block->second.arena, device, at - block->second.begin, &out);
    });
  }

 private:
  static constexpr std::size_t kSmallest = 64;
  static constexpr std::size_t kFirstArena = std::size_t{64} << 10;
  static constexpr std::size_t kPage = 4096;  // no host has smaller ones
  static constexpr std::size_t kSizes = std::countr_zero(kLargestPooled / kSmallest) + 1;

  struct Large {
    std::uintptr_t begin;
    rdmapin_arena* arena;
  };
  using Blocks = std::map<std::uintptr_t, Large>;  // by end

  // kSizes for a block that is not pooled.
  static std::size_t size_class(std::size_t bytes, std::size_t alignment) {
    if (bytes > kLargestPooled || alignment > kPage) return kSizes;
    const std::size_t size = std::bit_ceil(std::max({bytes, alignment, kSmallest}));
    return static_cast<std::size_t>(std::countr_zero(size / kSmallest));
  }

  static void check(int code) {
    if (code == 0) return;
#ifdef __cpp_exceptions
    throw AllocationError(Status::from_code(code));
#else
    std::abort();
#endif
  }

  // Null if a key of some device is too small for this size.
  rdmapin_pool* pool_for(std::size_t index) {
    rdmapin_pool* pool = pools_[index];
    if (pool != nullptr) return pool;
    PoolOptions options{};
    options.struct_size = sizeof options;
    options.buffer_size = kSmallest << index;
    options.buffers = std::max<std::uint64_t>(kFirstArena / options.buffer_size, 1);
    options.max_buffers = UINT64_MAX;
    options.alignment = std::min<std::uint64_t>(options.buffer_size, kPage);
    options.rights = rights_;
    options.pages = pages_;
    const int code = rdmapin_pool_create(cache_, &options, &pool);
    if (code != -E2BIG) check(code);
    rdmapin_pool* other = nullptr;
    if (pools_[index].compare_exchange_strong(other, pool)) return pool;
    if (pool != nullptr) rdmapin_pool_destroy(pool);  // another thread was quicker
    return other;
  }

  void* allocate_large(std::size_t bytes, std::size_t alignment) {
    const std::size_t slack = alignment > kPage ? alignment - kPage : 0;
    rdmapin_arena_options options{};
    options.struct_size = sizeof options;
    options.size = std::clamp<std::size_t>(bytes, 1, SIZE_MAX - slack) + slack;
    options.rights = rights_;
    options.pages = pages_;
    // The node comes first, so that nothing can throw once the arena exists.
    Blocks made{{0, {}}};
    auto node = made.extract(made.begin());
    Large& block = node.mapped();
    check(rdmapin_arena_create(cache_, &options, &block.arena));
    Segment first{};
    rdmapin_arena_segment(block.arena, 0, 0, &first);
    block.begin = reinterpret_cast<std::uintptr_t>(first.addr);
    node.key() = block.begin + options.size;
    void* const start = static_cast<std::byte*>(first.addr) + (-block.begin & (alignment - 1));
    const std::lock_guard lock(mutex_);
    large_.insert(std::move(node));
    return start;
  }

  // One that cannot go yet stays, for the next try. The lock is dropped, because a destroy runs the
  // program's callbacks.
  void destroy_freed() {
    Blocks blocks;
    std::unique_lock lock(mutex_);
    blocks.swap(freed_);
    lock.unlock();
    std::erase_if(blocks,
                  [](const auto& block) { return rdmapin_arena_destroy(block.second.arena) == 0; });
    lock.lock();
    freed_.merge(blocks);
  }

  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    const std::size_t index = size_class(bytes, alignment);
    rdmapin_pool* const pool = index < kSizes ? pool_for(index) : nullptr;
    if (pool == nullptr) return allocate_large(bytes, alignment);
    Segment buffer;
    check(rdmapin_pool_get(pool, 0, &buffer));
    return buffer.addr;
  }

  void do_deallocate(void* addr, std::size_t bytes, std::size_t alignment) override {
    const std::size_t index = size_class(bytes, alignment);
    if (index < kSizes && pools_[index] != nullptr) {
      rdmapin_pool_put(pools_[index], addr);
      return;
    }
    const auto at = reinterpret_cast<std::uintptr_t>(addr);
    {
      const std::lock_guard lock(mutex_);
      const auto block = large_.upper_bound(at);
      if (block != large_.end() && at >= block->second.begin) freed_.insert(large_.extract(block));
    }
    destroy_freed();
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  rdmapin_cache* const cache_;
  const std::uint32_t rights_, pages_;
  std::array<std::atomic<rdmapin_pool*>, kSizes> pools_{};
  mutable std::mutex mutex_;
  Blocks large_, freed_;
};

}  // namespace v1
}  // namespace rdmapin

#endif
