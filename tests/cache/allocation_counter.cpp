#include "cache/allocation_counter.hpp"

#include <cstdlib>

#ifndef __has_feature
#define __has_feature(name) 0
#endif

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {
thread_local std::size_t allocations __attribute__((tls_model("initial-exec"))) = 0;
}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)

// A sanitizer owns malloc, and calls this from it.
EXPORTED __attribute__((no_sanitize("thread"))) void __sanitizer_malloc_hook(const volatile void*,
                                                                             std::size_t) {
  ++allocations;
}

#else

extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
}

EXPORTED void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

EXPORTED void* calloc(std::size_t count, std::size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

EXPORTED void* realloc(void* old, std::size_t size) noexcept {
  ++allocations;
  return __libc_realloc(old, size);
}

EXPORTED void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

#endif

std::size_t rdmapin::test::count_allocations(const std::function<void()>& measured) {
  const std::size_t before = allocations;
  measured();
  return allocations - before;
}
