#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

// The segments follow one another over the memory, each inside a live region of the device.
void expect_cover(const std::vector<rdmapin_segment>& segments, Memory memory,
                  const FakeDevice& device) {
  std::byte* next = memory.data();
  for (const rdmapin_segment& segment : segments) {
    const Region region = device.region(segment.keys.rkey);
    EXPECT_EQ(segment.addr, next);
    EXPECT_TRUE(region.live);
    EXPECT_LE(region.memory.data(), next);
    next += segment.length;
    EXPECT_GE(region.memory.data() + region.memory.size(), next);
  }
  EXPECT_EQ(next, memory.data() + memory.size());
}

class Split : public CachingTest {
 protected:
  FakeDevice small{{.max_region_bytes = pages(4)}};
};

TEST_F(Split, ARangeOverTheLargestRegionIsRefusedWithTheNumbersAndTheWayOut) {
  const FakeDevice limited{{.max_region_bytes = 1 << 20}};
  const Mapping large{3 << 20};
  const Cache cache{limited.get()};

  EXPECT_TRUE(failed_with(cache.try_use(large.all()), -E2BIG, "region-too-large"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "3 MiB"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "1 MiB"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "RDMAPIN_SPLIT"));
  EXPECT_EQ(limited.attempts(), 0U);
}

TEST_F(Split, SegmentsCoverTheRangeAndHitTheSecondTime) {
  const Cache cache{small.get()};
  const Memory range = buffer.bytes(100, pages(10));

  const Lease lease = cache.acquire(range, RDMAPIN_SPLIT);

  expect_cover(lease.segments(), range, small);
  EXPECT_EQ(lease.first().length, lease.segments().at(0).length);
  EXPECT_EQ(small.registrations(), 3U);
  expect_cover(cache.acquire(range, RDMAPIN_SPLIT).segments(), range, small);
  EXPECT_EQ(small.registrations(), 3U);
  EXPECT_EQ(cache.stats().misses, 1U);
  EXPECT_EQ(cache.stats().hits, 1U);
}

TEST_F(Split, ASubRangeOfASplitLeaseCostsNoRegistration) {
  const Cache cache{small.get()};
  cache.use(buffer.all(), RDMAPIN_SPLIT);

  for (const Memory part : {buffer.bytes(pages(1) + 5, pages(13)), buffer.page(3, 2)}) {
    expect_cover(cache.acquire(part, RDMAPIN_SPLIT).segments(), part, small);
  }
  EXPECT_EQ(small.registrations(), 8U);
}

TEST_F(Split, ARangeThatFitsTakesOneKey) {
  const Cache cache{small.get()};

  EXPECT_EQ(cache.acquire(buffer.page(1, 4), RDMAPIN_SPLIT).segments().size(), 1U);
}

TEST_F(Split, AnUnalignedRangeOfTheLargestSizeFitsOneKey) {
  const Cache cache{small.get()};
  const Memory range = buffer.bytes(100, pages(4));

  const Lease lease = cache.acquire(range);

  EXPECT_TRUE(small.region(lease.key()).is(range));
  EXPECT_FALSE(cache.holds(buffer.bytes(99, 2)));
}

TEST_F(Split, AFailedPieceTakesTheEarlierOnesWithIt) {
  small.before_register([&](const Region&) { return small.live() == 3 ? -EIO : 0; });
  const Cache cache{small.get()};

  EXPECT_EQ(cache.try_use(buffer.all(), RDMAPIN_SPLIT), -EIO);

  EXPECT_EQ(small.live(), 0U);
}

TEST_F(Split, EveryKeyOfAnExactLeaseDiesAtRelease) {
  const Cache cache{small.get()};
  const Memory range = buffer.bytes(100, pages(10));
  Lease lease = cache.acquire(range, RDMAPIN_SPLIT | RDMAPIN_EXACT | RDMAPIN_REMOTE_READ);

  expect_cover(lease.segments(), range, small);
  EXPECT_FALSE(small.ever_granted(buffer.bytes(0, 100), RDMAPIN_REMOTE_READ));
  EXPECT_FALSE(small.ever_granted(buffer.bytes(pages(10) + 100, 1), RDMAPIN_REMOTE_READ));
  lease.release();
  EXPECT_EQ(small.live(), 0U);
}

TEST_F(Split, LengthsPastFourGibibytesStayWhole) {
  const std::size_t length = std::size_t{5} << 30;
  const Mapping huge{length, MAP_PRIVATE | MAP_NORESERVE};
  const Cache cache{device.get()};
  Lease lease = cache.acquire(huge.all());

  rdmapin_segment tail{};
  must(rdmapin_lease_segment(lease.get(), 0, length - 10, &tail));

  EXPECT_TRUE(device.region(lease.key()).is(huge.all()));
  EXPECT_EQ(lease.first().length, length);
  EXPECT_EQ(tail.addr, huge.data() + length - 10);
  EXPECT_EQ(tail.length, 10U);
}

using Segments = CachingTest;

TEST_F(Segments, RemoteAddressesCountFromTheRegionWhereADeviceUsesOffsets) {
  const FakeDevice by_offset{{.addresses_by_offset = true}};
  const Cache cache{by_offset.get()};
  EXPECT_EQ(cache.acquire(buffer.bytes(pages(1) + 7, pages(8))).first().remote_addr, 7U);

  Lease lease = cache.acquire(buffer.bytes(pages(3) + 1, 100));
  rdmapin_segment rest{};
  must(rdmapin_lease_segment(lease.get(), 0, 40, &rest));

  EXPECT_EQ(lease.first().remote_addr, pages(2) + 1);
  EXPECT_EQ(rest.remote_addr, pages(2) + 41);
  EXPECT_EQ(rest.length, 60U);
}

TEST_F(Segments, AnOffsetOrDeviceOutsideTheLeaseIsAnError) {
  const Cache cache{device.get()};
  Lease lease = cache.acquire(buffer.bytes(0, 100));
  rdmapin_segment out{};

  EXPECT_TRUE(
      failed_with(rdmapin_lease_segment(lease.get(), 0, 100, &out), -EINVAL, "invalid-argument"));
  EXPECT_TRUE(
      failed_with(rdmapin_lease_segment(lease.get(), 1, 0, &out), -EINVAL, "invalid-argument"));
  lease.release();
  EXPECT_TRUE(
      failed_with(rdmapin_lease_segment(lease.get(), 0, 0, &out), -EINVAL, "invalid-argument"));
}

class SeveralDevices : public Split {};

TEST_F(SeveralDevices, EachHasItsOwnKeysAndTheSmallestRegionDecidesTheSplit) {
  const Cache cache{{device.get(), small.get()}, nullptr};
  EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -E2BIG, "region-too-large"));

  const Lease lease = cache.acquire(buffer.all(), RDMAPIN_SPLIT);

  expect_cover(lease.segments(0), buffer.all(), device);
  expect_cover(lease.segments(1), buffer.all(), small);
  EXPECT_EQ(cache.stats().registrations, device.registrations() + small.registrations());
}

TEST_F(SeveralDevices, ARefusalByOneIsRolledBackOnTheOthers) {
  const FakeDevice last;
  const Cache cache{{device.get(), small.get(), last.get()}, nullptr};
  small.refuse_with(-EIO);

  EXPECT_EQ(cache.try_use(buffer.page(0)), -EIO);

  EXPECT_EQ(device.live() + last.live(), 0U);
  EXPECT_EQ(cache.stats().pinned_bytes, 0U);
  small.refuse_with(0);
  expect_cover(cache.acquire(buffer.page(0)).segments(2), buffer.page(0), last);
}

using RealSegments = RealCachingTest;
RUN_ON_REAL_DEVICES(RealSegments);

TEST_P(RealSegments, ASplitLeaseOnASecondDeviceMovesEveryByte) {
  const FakeDevice small{{.max_region_bytes = pages(4)}};
  const Peer second{device(), 1};
  const Mapping buffer{pages(12)};
  const Cache cache{{small.get(), device()}, nullptr};
  const Memory range = buffer.bytes(100, pages(10));

  const Lease lease = cache.acquire(range, RDMAPIN_SPLIT | kRemoteReadWrite);

  EXPECT_TRUE(second.writes(lease, range));
  EXPECT_TRUE(second.reads(lease, range));
}

}  // namespace
}  // namespace rdmapin::test
