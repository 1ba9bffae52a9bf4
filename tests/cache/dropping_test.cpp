#include <atomic>
#include <thread>

#include "support/fixtures.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

// Makes any callable the cache's deregistration callback. It must outlive the cache.
template <typename Callback>
void on_deregister(const Cache& cache, Callback& callback) {
  const auto forward = [](void* user, size_t device, const rdmapin_segment* region) {
    (*static_cast<Callback*>(user))(device, *region);
  };
  must(rdmapin_cache_on_deregister(cache.get(), forward, &callback));
}

using Invalidate = CachingTest;

TEST_F(Invalidate, DropsEveryEntryThatOverlapsByAByteAndNoOther) {
  const Cache cache{device.get()};
  for (std::size_t page = 0; page < 8; page += 2) cache.use(buffer.page(page, 2));

  ASSERT_TRUE(succeeded(cache.invalidate(buffer.bytes(pages(4) - 1, 2))));

  EXPECT_TRUE(cache.holds(buffer.page(0, 2)));
  EXPECT_FALSE(cache.holds(buffer.page(2)));
  EXPECT_FALSE(cache.holds(buffer.page(5)));
  EXPECT_TRUE(cache.holds(buffer.page(6, 2)));
  EXPECT_TRUE(eventually([&] { return device.live() == 2; }));
}

TEST_F(Invalidate, AcceptsEmptyUnknownAndLeasedRanges) {
  const Cache cache{device.get()};
  const Lease lease = cache.acquire(buffer.page(0));

  EXPECT_TRUE(succeeded(cache.invalidate(buffer.bytes(10, 0))));
  EXPECT_TRUE(succeeded(cache.invalidate(buffer.page(9))));
  EXPECT_TRUE(cache.holds(buffer.page(0)));
  EXPECT_TRUE(succeeded(cache.invalidate(buffer.page(0))));

  must(rdmapin_progress(cache.get()));
  EXPECT_NE(cache.use(buffer.page(0)), lease.key());
  EXPECT_TRUE(device.accepts(lease.key()));
}

TEST_F(Invalidate, WorksInsideADeviceCallback) {
  const Cache cache{device.get()};
  cache.use(buffer.page(0));
  device.before_register([&](const Region&) { return cache.invalidate(buffer.all()); });

  cache.use(buffer.page(1));

  EXPECT_FALSE(cache.holds(buffer.page(0)));
  EXPECT_FALSE(cache.holds(buffer.page(1)));
}

using Revoke = CachingTest;

TEST_F(Revoke, EveryOverlappingKeyIsDeadOnReturn) {
  const Cache cache{device.get(), "device_calls=caller"};
  cache.use(buffer.page(3));
  must(cache.invalidate(buffer.page(3)));
  cache.use(buffer.page(0, 4));
  cache.use(buffer.page(3, 4), RDMAPIN_RELAXED_ORDERING);
  const Lease apart = cache.acquire(buffer.page(4));

  ASSERT_TRUE(succeeded(cache.revoke(buffer.page(3))));

  EXPECT_EQ(device.live(), 1U);
  EXPECT_TRUE(device.accepts(apart.key()));
}

TEST_F(Revoke, ChangesNothingWhileAnOverlappingEntryIsLeased) {
  const Cache cache{device.get()};
  const std::uint64_t idle = cache.use(buffer.page(0));
  const std::uint64_t leased = cache.use(buffer.page(1));
  const Lease lease = cache.acquire(buffer.page(1));

  EXPECT_TRUE(failed_with(cache.revoke(buffer.all()), -EBUSY, "in-use"));

  EXPECT_EQ(cache.use(buffer.page(0)), idle);
  EXPECT_EQ(cache.use(buffer.page(1)), leased);
}

TEST_F(Revoke, IsBusyForLeasedKeysThatNoLookupWouldFind) {
  const Cache cache{device.get()};
  const Lease invalidated = cache.acquire(buffer.page(0));
  must(cache.invalidate(buffer.page(0)));
  const Lease exact = cache.acquire(buffer.page(1), RDMAPIN_EXACT);

  EXPECT_TRUE(failed_with(cache.revoke(buffer.page(0)), -EBUSY, "in-use"));
  EXPECT_TRUE(failed_with(cache.revoke(buffer.page(1)), -EBUSY, "in-use"));
}

TEST_F(Revoke, WaitsForADeregistrationThatIsUnderWay) {
  Gate gate;
  device.before_deregister([&](const Region&) { return gate.pass(), 0; });
  const Cache cache{device.get()};
  cache.use(buffer.all());
  must(cache.invalidate(buffer.all()));
  ASSERT_TRUE(gate.wait_for_arrival());

  std::atomic<bool> returned = false;
  const std::jthread revoker{[&] {
    EXPECT_TRUE(succeeded(cache.revoke(buffer.all())));
    returned = true;
  }};

  EXPECT_TRUE(stays([&] { return !returned; }));
  gate.open();
}

TEST_F(Revoke, FailsWhenTheDeviceKeepsTheKey) {
  const Cache cache{device.get()};
  const std::uint64_t key = cache.use(buffer.all());
  device.before_deregister([](const Region&) { return -EIO; });

  EXPECT_NE(cache.revoke(buffer.all()), 0);

  device.before_deregister(nullptr);
  EXPECT_TRUE(succeeded(cache.revoke(buffer.all())));
  EXPECT_FALSE(device.accepts(key));
}

using Deregistration = CachingTest;

TEST_F(Deregistration, FlushDropsAllButTheLeasedEntries) {
  const Cache cache{device.get()};
  for (std::size_t page = 0; page < 8; ++page) cache.use(buffer.page(page));
  const Lease held = cache.acquire(buffer.page(3));

  ASSERT_TRUE(succeeded(rdmapin_flush(cache.get())));

  EXPECT_EQ(device.live(), 1U);
  EXPECT_EQ(cache.use(buffer.page(3)), held.key());
  EXPECT_EQ(cache.stats().evictions, 7U);
}

TEST_F(Deregistration, AFailedOneIsCountedAndRepeated) {
  std::atomic<int> calls = 0;
  device.before_deregister([&](const Region&) { return ++calls <= 2 ? -EBUSY : 0; });
  const Cache cache{device.get()};

  cache.use(buffer.all());
  must(cache.invalidate(buffer.all()));

  EXPECT_TRUE(eventually([&] { return device.live() == 0; }));
  EXPECT_EQ(cache.stats().failed_deregistrations, 2U);
}

TEST_F(Deregistration, TheCallbackSeesEveryRegionOnEveryDeviceWhileItsKeyStillWorks) {
  const FakeDevice second;
  std::atomic<std::size_t> calls = 0;
  auto callback = [&](std::size_t index, const rdmapin_segment& segment) {
    const Region region = (index == 0 ? device : second).region(segment.keys.rkey);
    EXPECT_TRUE(region.live);
    EXPECT_TRUE(region.is({static_cast<std::byte*>(segment.addr), segment.length}));
    ++calls;
  };
  {
    const Cache cache{{device.get(), second.get()}, "max_regions=4"};
    on_deregister(cache, callback);
    for (std::size_t page = 0; page < 8; ++page) cache.use(buffer.page(page));
    cache.use(buffer.bytes(5, 5), RDMAPIN_EXACT);
    must(cache.revoke(buffer.page(7)));
    buffer.replace(buffer.page(6));
  }
  EXPECT_EQ(calls, 18U);
}

TEST_F(Deregistration, TheCallbackMayReleaseAndInvalidateAndCanBeRemoved) {
  const Cache cache{device.get(), "device_calls=caller"};
  cache.use(buffer.page(0));
  Lease exact = cache.acquire(buffer.page(1), RDMAPIN_EXACT);
  const Lease other = cache.acquire(buffer.page(2));
  int calls = 0;
  auto callback = [&](std::size_t, const rdmapin_segment&) {
    if (++calls > 1) return;
    exact.release();
    EXPECT_TRUE(succeeded(cache.invalidate(buffer.page(2))));
  };
  on_deregister(cache, callback);

  must(rdmapin_flush(cache.get()));
  must(rdmapin_cache_on_deregister(cache.get(), nullptr, nullptr));
  cache.use(buffer.page(3), RDMAPIN_EXACT);

  EXPECT_EQ(calls, 2);
  EXPECT_EQ(device.live(), 1U);
  EXPECT_FALSE(cache.holds(buffer.page(2)));
}

TEST_F(Deregistration, WithCallerOnlyDeviceCallsDeadEntriesWaitForProgress) {
  const Cache cache{device.get(), "device_calls=caller"};
  cache.use(buffer.page(0));
  cache.use(buffer.page(1));

  buffer.replace(buffer.page(0));
  must(cache.invalidate(buffer.page(1)));
  EXPECT_TRUE(stays([&] { return device.live() == 2; }, std::chrono::milliseconds{1100}));
  ASSERT_TRUE(succeeded(rdmapin_progress(cache.get())));

  for (const Region& region : device.history()) {
    EXPECT_EQ(region.deregistered_by, std::this_thread::get_id());
  }
}

using RealDropping = RealCachingTest;
RUN_ON_REAL_DEVICES(RealDropping);

TEST_P(RealDropping, AKeyThatAPeerHoldsWorksUntilRevoked) {
  const Mapping buffer{pages(4)};
  const Cache cache{device()};
  const rdmapin_segment given_to_peer = cache.acquire(buffer.all(), RDMAPIN_REMOTE_READ).first();
  EXPECT_TRUE(peer().can_read(given_to_peer));

  ASSERT_TRUE(succeeded(cache.revoke(buffer.page(2))));

  EXPECT_FALSE(peer().can_read(given_to_peer));
}

}  // namespace
}  // namespace rdmapin::test
