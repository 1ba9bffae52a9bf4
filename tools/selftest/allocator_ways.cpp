// Memory that the allocator and the thread library give back on the program's behalf.
#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "selftest/ways.hpp"

namespace rdmapin::selftest {
namespace {

using Block = std::unique_ptr<std::byte, decltype(&std::free)>;

Block allocate(std::size_t size) {
  Block block{static_cast<std::byte*>(std::malloc(size)), std::free};
  need(block != nullptr, "malloc");
  return block;
}

template <typename Function>
Function* find(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Makes the allocator do now what it would otherwise do at a time of its choosing.
void return_free_memory() {
  if (auto* jemalloc = find<int(const char*, void*, std::size_t*, void*, std::size_t)>("mallctl")) {
    jemalloc("thread.tcache.flush", nullptr, nullptr, nullptr, 0);
    jemalloc("arena.4096.purge", nullptr, nullptr, nullptr, 0);  // 4096 means every arena
  }
  if (auto* tcmalloc = find<void()>("MallocExtension_ReleaseFreeMemory")) tcmalloc();
  if (auto* mimalloc = find<void(bool)>("mi_collect")) mimalloc(true);
  if (auto* glibc = find<int(std::size_t)>("malloc_trim")) glibc(0);
}

void free_and_allocate(Trial& trial, std::size_t size, bool below_another = false) {
  constexpr std::size_t kTries = 16;
  std::vector<Block> others;
  others.reserve(kTries);
  // After its first free of a size, glibc may take that size from somewhere else.
  *static_cast<volatile std::byte*>(allocate(size).get()) = {};
  Block block = allocate(size);
  if (below_another) others.push_back(allocate(size));
  // In the middle, away from the allocator's own records.
  const Memory window = window_in(Memory{block.get(), size}.subspan(size / 2));
  const auto address = reinterpret_cast<std::uintptr_t>(window.data());
  trial.prime(window);
  block.reset();
  return_free_memory();
  while (others.size() < kTries) {
    // Some small block may have been cut from the freed one meanwhile.
    const std::size_t wanted = others.size() < kTries / 2 ? size : size / 4 * 3;
    std::byte* next = others.emplace_back(allocate(wanted)).get();
    const std::uintptr_t offset = address - reinterpret_cast<std::uintptr_t>(next);
    if (offset <= wanted - window.size()) return trial.check({next + offset, window.size()});
  }
  cannot_run("the allocator did not hand out the same address again");
}

// Below the size at which glibc gives a block a mapping of its own, where base pages allow.
void by_small_free(Trial& trial) { free_and_allocate(trial, 12 * window_bytes()); }

// Above the sizes that allocators keep in caches for each thread.
void by_medium_free(Trial& trial) { free_and_allocate(trial, std::size_t{4} << 20); }

// Above the size up to which glibc may learn to use its heap instead.
void by_large_free(Trial& trial) { free_and_allocate(trial, std::size_t{40} << 20); }

// glibc purges the inside of a thread's heap on request, but not its top.
void by_free_on_a_thread(Trial& trial) {
  on_new_thread([&] { free_and_allocate(trial, 12 * window_bytes(), true); });
}

void by_brk(Trial& trial) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    const HeapTop top;
    trial.prime(top.window());
    if (top.shrink_and_grow()) return trial.check(top.window());
  }
  cannot_run("the allocator kept growing the heap");
}

void by_thread_exit(Trial& trial) {
  std::uintptr_t first = 0;
  const auto body = [&] {
    // Deep enough to be in the part of its stack that a finished thread discards.
    std::array<std::byte, kWindowRoom> room{};
    const Memory window = window_in(room);
    const auto address = reinterpret_cast<std::uintptr_t>(window.data());
    if (first == 0) {
      first = address;
      trial.prime(window);
    } else if (address == first) {
      trial.check(window);
    } else {
      cannot_run("the next thread got another stack");
    }
  };
  on_new_thread(body);
  on_new_thread(body);
}

}  // namespace

std::string allocator_name() {
  Dl_info found{};
  if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &found) == 0) return "unknown";
  const std::string path = found.dli_fname;
  return path.substr(path.rfind('/') + 1);
}

std::vector<Way> allocator_ways() {
  return {
      {"free-small", "free of a small block, a purge, then malloc", by_small_free},
      {"free-medium", "free of 4 MiB, a purge, then malloc", by_medium_free},
      {"free-large", "free of 40 MiB, a purge, then malloc", by_large_free},
      {"free-thread", "the same for a small block of another thread", by_free_on_a_thread},
      {"brk", "the heap shrinks and grows again", by_brk},
      {"thread-stack", "a finished thread's stack is reused", by_thread_exit},
  };
}

}  // namespace rdmapin::selftest
