#include <gtest/gtest.h>
#include <rdmapin/rdmapin.hpp>

#include <array>
#include <atomic>

namespace rdmapin {
namespace {

static_assert(!std::is_copy_constructible_v<Device> && !std::is_copy_constructible_v<Cache> &&
              !std::is_copy_constructible_v<Lease>);
static_assert(std::is_nothrow_move_assignable_v<Device> &&
              std::is_nothrow_move_assignable_v<Cache> && std::is_nothrow_move_assignable_v<Lease>);

class CppInterface : public testing::Test {
 protected:
  static int count_in(void* user, void*, std::size_t, std::uint32_t, Keys* out) {
    out->rkey = static_cast<std::uint64_t>(++static_cast<CppInterface*>(user)->regions_);
    return 0;
  }
  static int count_out(void* user, const Keys*) {
    --static_cast<CppInterface*>(user)->regions_;
    return 0;
  }

  std::atomic<int> regions_ = 0;
  std::array<int, 256> storage_{};
  std::span<int> values_ = storage_;
  Device device_ = *Device::from_ops({.reg = count_in, .dereg = count_out}, this);
  Cache cache_ = *Cache::create(device_, "watch=manual");
};

TEST_F(CppInterface, ASpanIsMeasuredInBytes) {
  const auto lease = cache_.acquire(values_);
  ASSERT_TRUE(lease) << lease.error().message;
  EXPECT_EQ(lease->first().length, sizeof storage_);
  EXPECT_EQ(lease->segment(4)->addr, &storage_[1]);
}

TEST_F(CppInterface, AMovedLeaseIsReleasedOnceByItsLastOwner) {
  {
    Lease first = *cache_.acquire(values_, RDMAPIN_EXACT);
    Lease second = *cache_.acquire(values_, RDMAPIN_EXACT);
    EXPECT_EQ(regions_, 2);
    second = std::move(first);
    EXPECT_EQ(regions_, 1);
  }
  EXPECT_EQ(regions_, 0);
}

TEST_F(CppInterface, WhatIsInUseRefusesToCloseAndStaysOwned) {
  Lease lease = *cache_.acquire(values_);
  EXPECT_EQ(cache_.close().code(), -EBUSY);
  EXPECT_EQ(device_.close().code(), -EBUSY);
  EXPECT_TRUE(lease.release());
  EXPECT_EQ(lease.release().code(), -EINVAL);
  EXPECT_TRUE(cache_.close());
  EXPECT_TRUE(device_.close());
  EXPECT_EQ(regions_, 0);
}

TEST_F(CppInterface, AnErrorOutlivesLaterFailures) {
  const auto misspelt = Cache::create(device_, "wach=fast");
  EXPECT_FALSE(cache_.acquire(nullptr, 0));
  EXPECT_EQ(misspelt.error().cause, "invalid-argument");
  EXPECT_NE(misspelt.error().message.find("wach"), std::string::npos);
  EXPECT_FALSE(*misspelt);
}

TEST_F(CppInterface, CallsOnEmptyObjectsFail) {
  EXPECT_EQ(Device().info().code(), -EINVAL);
  EXPECT_EQ(Cache().acquire(values_).code(), -EINVAL);
  EXPECT_EQ(Lease().segment(0).code(), -EINVAL);
}

TEST_F(CppInterface, ACachedLookupIsEmptyUnlessItHits) {
  EXPECT_FALSE(cache_.acquire_cached(values_));
  EXPECT_TRUE(cache_.acquire(values_));
  EXPECT_TRUE(cache_.acquire_cached(values_));
  EXPECT_TRUE(cache_.invalidate(values_));
  EXPECT_FALSE(cache_.acquire_cached(values_));
}

TEST_F(CppInterface, ABatchReplacesTheLeasesItIsGiven) {
  const std::array<Request, 2> requests{
      {{&storage_[0], 4, RDMAPIN_EXACT}, {&storage_[9], 8, RDMAPIN_EXACT}}};
  std::array<Lease, 2> leases;
  ASSERT_TRUE(cache_.acquire_batch(requests, leases));
  ASSERT_TRUE(cache_.acquire_batch(requests, leases));
  EXPECT_EQ(leases[1].first().addr, &storage_[9]);
  EXPECT_EQ(regions_, 2);
  EXPECT_TRUE(Lease::release_batch(leases));
  EXPECT_EQ(regions_, 0);
  EXPECT_EQ(cache_.acquire_batch(requests, std::span(leases).first(1)).code(), -EINVAL);
}

TEST_F(CppInterface, AListenerHearsOfARevokedKey) {
  std::uint64_t withdrawn = 0;
  auto listener = [&](std::size_t, const Segment& region) { withdrawn = region.keys.rkey; };
  ASSERT_TRUE(cache_.on_deregister(listener));
  const std::uint64_t key = cache_.acquire(values_)->first().keys.rkey;
  EXPECT_TRUE(cache_.revoke(values_));
  EXPECT_EQ(withdrawn, key);
}

}  // namespace
}  // namespace rdmapin
