#include <cerrno>

#include "liveness/fixture.hpp"

namespace rdmapin::test {
namespace {

class Teardown : public LivenessTest {};
RUN_LONG_TESTS_ON_REAL_DEVICES(Teardown);

// With one creator the watcher stops each time; with several, its stops and starts meet.
TEST_P(Teardown, CachesComeAndGoWhileThreadsUnmapAndLeaveNoThreadOrDescriptor) {
  const Mapping buffer{pages(8)};
  const Footprint before = Footprint::now();
  for (const std::size_t creators : {1U, 3U}) {
    const BusyThreads advising{1, "discarding a page", [&](std::size_t) {
                                 madvise(buffer.page(7).data(), pages(1), MADV_DONTNEED);
                               }};
    const BusyThreads mapping{1, "mapping", [](std::size_t) { Buffer{}.map(pages(2)); }};
    const BusyThreads creating{creators, "creating and destroying", [&](std::size_t lane) {
                                 const Cache cache{device()};
                                 use(cache, buffer.page(lane));
                                 use_new_mapping(cache);
                               }};
    creating.await_steps_by_each(scaled(60));
  }
  EXPECT_EQ(Footprint::now().descriptors, before.descriptors);
  EXPECT_TRUE(eventually([&] { return Footprint::now().threads <= before.threads; }));
}

TEST_P(Teardown, ARefusedOneLeavesTheLeasedKeyMovingBytes) {
  const Cache cache{device()};
  const Mapping buffer{pages(2)};
  const Lease lease = cache.acquire(buffer.all(), kRemoteReadWrite);
  Lease released = cache.acquire(buffer.all(), kRemoteReadWrite);
  released.release();

  EXPECT_EQ(rdmapin_release(released.get()), -EINVAL);
  EXPECT_TRUE(failed_with(rdmapin_cache_destroy(cache.get()), -EBUSY, "in-use"));
  EXPECT_TRUE(failed_with(rdmapin_device_close(device()), -EBUSY, "in-use"));
  EXPECT_TRUE(peer().writes(lease, buffer.all()));
}

}  // namespace
}  // namespace rdmapin::test
