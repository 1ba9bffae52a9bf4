#include "conformance/kinds.hpp"

namespace rdmapin::test {
namespace {

class Keys : public KindTest {
 protected:
  Mapping buffer{pages(8)};
};
RUN_ON_EVERY_KIND(Keys);

TEST_P(Keys, MoveBytesBothWaysAtAnyAlignment) {
  const Cache cache{device()};
  for (const std::uint32_t flags : {kRemoteReadWrite, kRemoteReadWrite | RDMAPIN_EXACT}) {
    for (const Memory memory : {buffer.bytes(7, 1), buffer.bytes(pages(1) - 3, 6),
                                buffer.bytes(1, pages(3)), buffer.all()}) {
      const Lease lease = cache.acquire(memory, flags);
      fill(memory, 1);

      EXPECT_TRUE(peer().reads(lease, memory));
      EXPECT_TRUE(peer().writes(lease, memory));
    }
  }
}

TEST_P(Keys, OneServesEveryPartOfItsRange) {
  const Cache cache{device()};
  cache.use(buffer.all(), kRemoteReadWrite);

  for (const Memory part : {buffer.page(0), buffer.bytes(pages(5) + 9, 100), buffer.page(7)}) {
    EXPECT_TRUE(peer().writes(cache.acquire(part, RDMAPIN_REMOTE_WRITE), part));
  }
  EXPECT_EQ(cache.stats().registrations, 1U);
}

TEST_P(Keys, AnOldLeaseKeepsTheOldPagesAndANewOneGetsTheNew) {
  const Cache cache{device()};
  fill(buffer.all(), 1);
  const Lease old = cache.acquire(buffer.all(), kRemoteReadWrite);

  buffer.replace();
  fill(buffer.all(), 2);

  EXPECT_TRUE(peer().reads(cache.acquire(buffer.all(), kRemoteReadWrite), buffer.all()));
  // A device that pins nothing follows the address instead.
  EXPECT_TRUE(peer().reads(old, pattern(buffer.size(), pins() ? 1 : 2)));
}

TEST_P(Keys, DieAtRevokeAtFlushAndWithTheirCache) {
  const auto idle_key = [&](const Cache& cache) {
    const rdmapin_segment segment = cache.acquire(buffer.all(), kRemoteReadWrite).first();
    EXPECT_TRUE(peer().can_read(segment));
    return segment;
  };
  rdmapin_segment segment{};
  {
    const Cache cache{device()};
    segment = idle_key(cache);
    must(cache.revoke(buffer.bytes(5, 1)));
    EXPECT_FALSE(peer().can_read(segment));

    segment = idle_key(cache);
    must(rdmapin_flush(cache.get()));
    EXPECT_FALSE(peer().can_read(segment));

    segment = idle_key(cache);
  }
  EXPECT_FALSE(peer().can_read(segment));
}

TEST_P(Keys, AnExactOneReachesNoByteBeyondItsLease) {
  const Cache cache{device()};
  const Lease lease = cache.acquire(buffer.bytes(100, 200), kRemoteReadWrite | RDMAPIN_EXACT);
  rdmapin_segment longer = lease.first();
  ++longer.length;

  EXPECT_TRUE(peer().can_read(lease.first()));
  EXPECT_FALSE(peer().can_read(longer));
}

TEST_P(Keys, GiveOnlyTheRightsAskedForWhereTheDeviceEnforcesThem) {
  const Cache cache{device()};
  const Lease readable = cache.acquire(buffer.page(0), RDMAPIN_REMOTE_READ);
  const Lease writable = cache.acquire(buffer.page(1), RDMAPIN_REMOTE_WRITE);

  EXPECT_TRUE(peer().can_read(readable.first()));
  EXPECT_TRUE(peer().can_write(writable.first()));
  EXPECT_NE(peer().can_write(readable.first()), kind().enforces_rights);
  EXPECT_EQ(peer().can_read(writable.first()), !kind().enforces_rights || kind().always_readable);
}

TEST_P(Keys, AreGivenBackSoThatAStreamOfBuffersNeverRunsOut) {
  const Cache cache{device(), "max_regions=2"};

  for (std::size_t turn = 0; turn < 100; ++turn) {
    const Memory page = buffer.page(turn % 8);
    ASSERT_TRUE(peer().writes(cache.acquire(page, kRemoteReadWrite), page));
  }

  must(rdmapin_flush(cache.get()));
  EXPECT_EQ(cache.stats().deregistrations, cache.stats().registrations);
  EXPECT_EQ(cache.stats().failed_deregistrations, 0U);
}

TEST_P(Keys, OfTwoCachesOnOneDeviceAreIndependent) {
  const Cache first{device()};
  const Cache second{device()};
  first.use(buffer.all(), kRemoteReadWrite);
  const Lease lease = second.acquire(buffer.all(), kRemoteReadWrite);

  must(first.revoke(buffer.all()));

  EXPECT_TRUE(peer().writes(lease, buffer.all()));
  EXPECT_TRUE(failed_with(rdmapin_device_close(device()), -EBUSY, "in-use"));
}

}  // namespace
}  // namespace rdmapin::test
