#include <rdmapin/uring.h>
#include <rdmapin/verbs.h>

#include <cstddef>
#include <thread>

#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

testing::AssertionResult invalid(int result) {
  return failed_with(result, -EINVAL, "invalid-argument");
}

class Errors : public testing::Test {
 protected:
  FakeDevice device;
  Mapping buffer{pages(4)};
  Cache cache{device.get()};
};

TEST_F(Errors, BadRequestsAreNamedEvenOverACachedRangeAndNeverReachTheDevice) {
  cache.use(buffer.all());
  cache.use(buffer.all());

  EXPECT_TRUE(invalid(cache.try_use(nullptr, 100)));
  EXPECT_TRUE(invalid(cache.try_use(buffer.data(), 0)));
  EXPECT_TRUE(invalid(cache.try_use(buffer.data() + 1, 0)));
  for (const std::uint32_t flag : {1U << 4, 1U << 15, 1U << 19, 1U << 21, 1U << 31}) {
    EXPECT_TRUE(invalid(cache.try_use(buffer.all(), flag))) << flag;
  }
  const std::size_t to_the_top = 0 - reinterpret_cast<std::uintptr_t>(buffer.data());
  for (const std::size_t length : {SIZE_MAX, to_the_top + 1, to_the_top, to_the_top - 1}) {
    EXPECT_TRUE(failed_with(cache.try_use(buffer.data(), length), -EOVERFLOW, "length-overflow"));
  }
  EXPECT_EQ(device.attempts(), cache.stats().misses);
}

TEST_F(Errors, AnAbsurdLengthFailsEvenWhenItMayBeSplit) {
  const FakeDevice small{{.max_region_bytes = pages(1)}};
  const Cache splitting{small.get()};

  EXPECT_TRUE(failed_with(splitting.try_use(buffer.data(), std::size_t{1} << 60, RDMAPIN_SPLIT),
                          -EFAULT, "unmapped-memory"));
  EXPECT_EQ(small.live(), 0U);
}

TEST_F(Errors, NullArgumentsAreRefused) {
  rdmapin_device* const one = device.get();
  rdmapin_device* none = nullptr;
  rdmapin_cache* created = nullptr;
  rdmapin_lease lease{};
  rdmapin_segment segment{};

  EXPECT_TRUE(invalid(rdmapin_device_open("auto", nullptr)));
  EXPECT_TRUE(invalid(rdmapin_device_from_ops(nullptr, nullptr, &none)));
  EXPECT_TRUE(invalid(rdmapin_device_from_pd(nullptr, &none)));
  EXPECT_TRUE(invalid(rdmapin_device_from_ring(nullptr, 0, 1, &none)));
  EXPECT_TRUE(invalid(rdmapin_device_query(one, nullptr)));
  EXPECT_TRUE(invalid(rdmapin_cache_create(nullptr, 1, nullptr, &created)));
  EXPECT_TRUE(invalid(rdmapin_cache_create(&none, 1, nullptr, &created)));
  EXPECT_TRUE(invalid(rdmapin_cache_create(&one, 0, nullptr, &created)));
  EXPECT_TRUE(invalid(rdmapin_cache_create(&one, 1, nullptr, nullptr)));
  EXPECT_TRUE(invalid(rdmapin_cache_stats(cache.get(), nullptr)));
  EXPECT_TRUE(invalid(rdmapin_cache_on_deregister(nullptr, nullptr, nullptr)));
  EXPECT_TRUE(invalid(rdmapin_acquire(nullptr, buffer.data(), 1, 0, &lease)));
  EXPECT_TRUE(invalid(rdmapin_acquire(cache.get(), buffer.data(), 1, 0, nullptr)));
  EXPECT_TRUE(invalid(rdmapin_acquire_batch(cache.get(), nullptr, 1, &lease)));
  EXPECT_TRUE(invalid(rdmapin_release(nullptr)));
  EXPECT_TRUE(invalid(rdmapin_release_batch(nullptr, 1)));
  EXPECT_TRUE(invalid(rdmapin_lease_segment(nullptr, 0, 0, &segment)));
  EXPECT_TRUE(invalid(rdmapin_revoke(nullptr, buffer.data(), 1)));
  EXPECT_TRUE(invalid(rdmapin_flush(nullptr)));
  EXPECT_TRUE(invalid(rdmapin_progress(nullptr)));
  EXPECT_TRUE(invalid(rdmapin_declare_stable(nullptr, buffer.data(), 1)));
  EXPECT_TRUE(invalid(rdmapin_retract_stable(nullptr, buffer.data(), 1)));
  EXPECT_EQ(rdmapin_invalidate(nullptr, buffer.data(), 1), -EINVAL);
}

TEST_F(Errors, ARefusalWithNoEvidenceIsUnknownAndGivesTheErrno) {
  device.refuse_with(-EIO);

  EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -EIO, "unknown"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "EIO"));
}

TEST_F(Errors, EachThreadKeepsItsOwnUntilItsNextFailure) {
  ASSERT_TRUE(invalid(cache.try_use(buffer.data(), 0)));
  const std::string mine = last_error_text();

  std::thread{[&] {
    EXPECT_EQ(rdmapin_last_error()->code, 0);
    EXPECT_STREQ(rdmapin_last_error()->cause, "");
    EXPECT_STREQ(rdmapin_last_error()->message, "");
    EXPECT_STREQ(rdmapin_last_error()->remedy, "");
    EXPECT_EQ(cache.try_use(buffer.data(), SIZE_MAX), -EOVERFLOW);
  }}.join();
  cache.use(buffer.all());

  EXPECT_EQ(last_error_text(), mine);
}

TEST_F(Errors, AnOlderCallersShorterStatisticsAreNotOverrun) {
  cache.use(buffer.all());
  rdmapin_stats stats{.struct_size = offsetof(rdmapin_stats, upgrades), .upgrades = 77};

  ASSERT_TRUE(succeeded(rdmapin_cache_stats(cache.get(), &stats)));

  EXPECT_EQ(stats.misses, 1U);
  EXPECT_EQ(stats.upgrades, 77U);
  stats.struct_size = 0;
  EXPECT_TRUE(invalid(rdmapin_cache_stats(cache.get(), &stats)));
}

}  // namespace
}  // namespace rdmapin::test
