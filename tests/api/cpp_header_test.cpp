#include <gtest/gtest.h>

#include <array>
#include <rdmapin/rdmapin.hpp>

namespace {

template <typename T>
constexpr bool kMoveOnly =
    std::is_nothrow_move_constructible_v<T>&& std::is_nothrow_move_assignable_v<T> &&
    !std::is_copy_constructible_v<T>;
static_assert(kMoveOnly<rdmapin::Device> && kMoveOnly<rdmapin::Cache> && kMoveOnly<rdmapin::Lease>);

// With watch=off a key lives exactly as long as its lease, so `live` counts the leases.
class CppHeader : public testing::Test {
 protected:
  static int reg(void* user, void*, size_t, uint32_t, rdmapin_keys*) {
    ++static_cast<CppHeader*>(user)->live;
    return 0;
  }
  static int dereg(void* user, const rdmapin_keys*) {
    --static_cast<CppHeader*>(user)->live;
    return 0;
  }

  int live = 0;
  std::array<double, 100> numbers{};
  rdmapin::Device device = *rdmapin::Device::from_ops({.reg = reg, .dereg = dereg}, this);
  rdmapin::Cache cache = *rdmapin::Cache::create(device, "watch=off,device_calls=caller");
};

TEST_F(CppHeader, ALeaseCoversASpansBytesUntilItsScopeEnds) {
  {
    const auto lease = cache.acquire(std::span{numbers});
    ASSERT_TRUE(lease) << lease.error().message;
    EXPECT_EQ(lease->first().length, sizeof numbers);
    EXPECT_EQ(lease->segment(sizeof(double))->addr, &numbers[1]);
    EXPECT_EQ(live, 1);
  }
  EXPECT_EQ(live, 0);
}

TEST_F(CppHeader, AssigningToALeaseReleasesWhatItHeld) {
  rdmapin::Lease lease = *cache.acquire(std::span{numbers});

  lease = *cache.acquire(std::span{numbers}.first(1));

  EXPECT_EQ(live, 1);
  EXPECT_EQ(lease.first().length, sizeof(double));
  EXPECT_TRUE(lease.release());
  EXPECT_EQ(lease.release().code(), -EINVAL);
}

TEST_F(CppHeader, AnErrorIsAValueThatOutlivesLaterFailures) {
  const auto failed = cache.acquire(numbers.data(), SIZE_MAX);
  EXPECT_FALSE(cache.acquire(nullptr, 1));

  EXPECT_FALSE(failed);
  EXPECT_FALSE(*failed);
  EXPECT_EQ(failed.code(), -EOVERFLOW);
  EXPECT_EQ(failed.error().cause, "length-overflow");
  EXPECT_NE(failed.error().remedy, "");
}

TEST_F(CppHeader, CloseKeepsAnObjectThatIsInUse) {
  rdmapin::Lease lease = *cache.acquire(std::span{numbers});
  EXPECT_EQ(cache.close().code(), -EBUSY);
  EXPECT_EQ(device.close().code(), -EBUSY);

  lease = {};

  EXPECT_TRUE(cache.close());
  EXPECT_TRUE(device.close());
  EXPECT_EQ(cache.acquire(std::span{numbers}).code(), -EINVAL);
}

TEST_F(CppHeader, ABatchReplacesTheLeasesThatItIsGiven) {
  const std::array<rdmapin::Request, 2> requests{{{&numbers[0], 8, 0}, {&numbers[9], 8, 0}}};
  std::array<rdmapin::Lease, 2> leases;

  ASSERT_TRUE(cache.acquire_batch(requests, leases));
  ASSERT_TRUE(cache.acquire_batch(requests, leases));

  EXPECT_EQ(leases[1].first().addr, &numbers[9]);
  EXPECT_TRUE(rdmapin::Lease::release_batch(leases));
  EXPECT_EQ(live, 0);
  EXPECT_EQ(cache.acquire_batch(requests, std::span{leases}.first(1)).code(), -EINVAL);
}

TEST_F(CppHeader, AStableSpanHitsUntilRevokedAndTheListenerHearsOfIt) {
  int heard = 0;
  auto listener = [&](std::size_t, const rdmapin::Segment&) { ++heard; };
  ASSERT_TRUE(cache.on_deregister(listener));
  ASSERT_TRUE(cache.declare_stable(std::span{numbers}));
  EXPECT_FALSE(cache.acquire_cached(std::span{numbers}));
  EXPECT_TRUE(cache.acquire(std::span{numbers}));

  EXPECT_TRUE(cache.acquire_cached(std::span{numbers}));
  EXPECT_TRUE(cache.revoke(std::span{numbers}));

  EXPECT_EQ(heard, 1);
  EXPECT_EQ(cache.stats()->hits, 1U);
  EXPECT_TRUE(cache.close());
}

}  // namespace
