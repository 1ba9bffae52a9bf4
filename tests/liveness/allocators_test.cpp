// An allocator that purges holds its lock until the watcher has read the event.
#include <dlfcn.h>

#include <array>

#include "liveness/fixture.hpp"
#include "stress/relay_device.hpp"
#include "support/child.hpp"

namespace rdmapin::test {
namespace {

class PurgingAllocator : public LivenessTest {
 protected:
  void SetUp() override {
    if (kSanitized) GTEST_SKIP() << "a sanitizer brings its own allocator";
    LivenessTest::SetUp();
  }

  void run_with(const char* library) const {
    const ScopedVariable preload{"LD_PRELOAD", library};
    run_in_child({}, [&] {
      if (dlopen(library, RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
        GTEST_SKIP() << library << " is not installed";
      }
      free_and_miss();
    });
  }

 private:
  static void allocate_and_free() { Buffer{}.allocate(pages(80)); }

  void free_and_miss() const {
    constexpr std::size_t kThreads = 6;
    const RelayDevice purging{
        device(), {.on_register = allocate_and_free, .on_deregister = allocate_and_free}};
    const Cache cache{purging.get(), kSmallCache};
    std::array<std::size_t, kThreads> rounds{};
    const BusyThreads threads{
        kThreads, "freeing and missing", [&](std::size_t lane) {
          Buffer buffer;
          buffer.allocate(pages(4 + (++rounds.at(lane) * 37 + lane * 27) % 160));
          use(cache, buffer.all().last(pages(2)));
        }};
    threads.await_steps_by_each(runs_slowly() ? 4 : 150);
    EXPECT_TRUE(eventually([&] { return cache.stats().invalidations > 0; }))
        << "the allocator never gave kept memory back";
  }
};
RUN_LONG_TESTS_ON_REAL_DEVICES(PurgingAllocator);

TEST_P(PurgingAllocator, GlibcNeverDeadlocksWithAMiss) {
  const ScopedVariable eager{"GLIBC_TUNABLES",
                             "glibc.malloc.arena_max=2:glibc.malloc.trim_threshold=0:"
                             "glibc.malloc.top_pad=0:glibc.malloc.mmap_threshold=500000"};
  run_with("libc.so.6");
}

TEST_P(PurgingAllocator, JemallocNeverDeadlocksWithAMiss) {
  const ScopedVariable eager{"MALLOC_CONF",
                             "narenas:1,tcache:false,dirty_decay_ms:0,muzzy_decay_ms:0"};
  run_with("libjemalloc.so.2");
}

TEST_P(PurgingAllocator, TcmallocNeverDeadlocksWithAMiss) {
  const ScopedVariable eager{"TCMALLOC_AGGRESSIVE_DECOMMIT", "true"};
  run_with("libtcmalloc_minimal.so.4");
}

TEST_P(PurgingAllocator, MimallocNeverDeadlocksWithAMiss) {
  const ScopedVariable reset{"MIMALLOC_PAGE_RESET", "1"};
  const ScopedVariable decommit{"MIMALLOC_DECOMMIT_DELAY", "0"};
  const ScopedVariable purge{"MIMALLOC_PURGE_DELAY", "0"};
  run_with("libmimalloc.so.2");
}

}  // namespace
}  // namespace rdmapin::test
