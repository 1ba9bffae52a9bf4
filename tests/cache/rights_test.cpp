#include <array>

#include "support/fixtures.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

constexpr std::uint32_t kAllRights = RDMAPIN_LOCAL_WRITE | kRemoteReadWrite | RDMAPIN_REMOTE_ATOMIC;

std::uint32_t with_implied(std::uint32_t rights) {
  const bool writes = (rights & (RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_ATOMIC)) != 0;
  return writes ? rights | RDMAPIN_LOCAL_WRITE : rights;
}

using Rights = CachingTest;

TEST_F(Rights, AnEntryHasTheRightsAskedForAndServesExactlyTheirSubsets) {
  for (std::uint32_t kept = 0; kept <= kAllRights; ++kept) {
    const Cache cache{device.get()};
    EXPECT_EQ(device.region(cache.use(buffer.all(), kept)).rights, with_implied(kept));
    for (std::uint32_t asked = 0; asked <= kAllRights; ++asked) {
      EXPECT_EQ(cache.holds(buffer.all(), asked), (asked & ~with_implied(kept)) == 0)
          << "kept " << kept << ", asked " << asked;
    }
  }
}

TEST_F(Rights, AnUpgradeKeepsTheOldRightsAndRetiresTheOldEntryOnceIdle) {
  const Cache cache{device.get()};
  Lease reader = cache.acquire(buffer.all(), RDMAPIN_REMOTE_READ);
  const std::uint64_t old_key = reader.key();

  const std::uint64_t new_key = cache.use(buffer.all(), RDMAPIN_REMOTE_WRITE);
  must(rdmapin_progress(cache.get()));

  EXPECT_EQ(device.region(new_key).rights, with_implied(kRemoteReadWrite));
  EXPECT_TRUE(device.accepts(old_key));
  reader.release();
  EXPECT_TRUE(eventually([&] { return !device.accepts(old_key); }));
  EXPECT_EQ(cache.use(buffer.all(), RDMAPIN_REMOTE_READ), new_key);
  EXPECT_EQ(cache.stats().upgrades, 1U);
}

TEST_F(Rights, UpgradingAPartLeavesTheRestWithoutTheNewRight) {
  const Cache cache{device.get()};
  const std::uint64_t whole = cache.use(buffer.all(), RDMAPIN_REMOTE_READ);

  const std::uint64_t part = cache.use(buffer.page(8, 2), RDMAPIN_REMOTE_WRITE);

  EXPECT_TRUE(device.region(part).is(buffer.page(8, 2)));
  EXPECT_EQ(cache.use(buffer.all(), RDMAPIN_REMOTE_READ), whole);
}

TEST_F(Rights, LocalOnlyPagesNextToRemoteWritableOnesNeverBecomeWritable) {
  const Cache cache{device.get()};
  cache.use(buffer.page(0, 4), RDMAPIN_LOCAL_WRITE);
  cache.use(buffer.page(4, 4), RDMAPIN_REMOTE_WRITE);
  cache.use(buffer.page(6, 6), RDMAPIN_LOCAL_WRITE);
  cache.use(buffer.page(0, 12));
  cache.use(buffer.page(2, 4), RDMAPIN_REMOTE_READ);

  EXPECT_FALSE(device.ever_granted(buffer.page(0, 4), RDMAPIN_REMOTE_WRITE));
  EXPECT_FALSE(device.ever_granted(buffer.page(8, 24), RDMAPIN_REMOTE_WRITE));
}

TEST_F(Rights, NewMemoryAtAnOldAddressInheritsNoRights) {
  const Cache cache{device.get()};
  const Lease old = cache.acquire(buffer.all(), RDMAPIN_REMOTE_WRITE);
  buffer.replace();

  EXPECT_EQ(device.region(cache.use(buffer.all(), RDMAPIN_REMOTE_READ)).rights,
            RDMAPIN_REMOTE_READ);
}

TEST_F(Rights, AFailedUpgradeLeavesTheOldEntryUsable) {
  const Cache cache{device.get()};
  const std::uint64_t key = cache.use(buffer.all(), RDMAPIN_REMOTE_READ);
  device.refuse_with(-EIO);

  EXPECT_EQ(cache.try_use(buffer.all(), RDMAPIN_REMOTE_WRITE), -EIO);

  EXPECT_EQ(cache.use(buffer.all(), RDMAPIN_REMOTE_READ), key);
}

TEST_F(Rights, EagerAccessAddsItsRightsToEveryEntry) {
  const std::pair<const char*, std::uint32_t> cases[] = {
      {"eager_access=none", 0},
      {"eager_access=all", kAllRights},
      {"eager_access=remote_read+local_write", RDMAPIN_REMOTE_READ | RDMAPIN_LOCAL_WRITE},
      {"eager_access=remote_atomic", with_implied(RDMAPIN_REMOTE_ATOMIC)}};
  for (const auto& [settings, rights] : cases) {
    const Cache cache{device.get(), settings};
    EXPECT_EQ(device.region(cache.use(buffer.all())).rights, rights) << settings;
  }
}

TEST_F(Rights, EagerAccessDoesNotSpoilReadingReadOnlyMemory) {
  protect(buffer.all(), PROT_READ);
  device.before_register([](const Region& region) {
    return (region.rights & RDMAPIN_LOCAL_WRITE) != 0 ? -EFAULT : 0;
  });
  const Cache cache{device.get(), "eager_access=all"};

  EXPECT_TRUE(succeeded(cache.try_use(buffer.all(), RDMAPIN_REMOTE_READ)));
}

TEST_F(Rights, RelaxedAndOrderedRequestsNeverShareAKey) {
  const Cache cache{device.get()};
  const std::uint64_t ordered = cache.use(buffer.all());
  const std::uint64_t relaxed = cache.use(buffer.all(), RDMAPIN_RELAXED_ORDERING | kAllRights);

  EXPECT_EQ(device.region(relaxed).rights, RDMAPIN_RELAXED_ORDERING | kAllRights);
  EXPECT_EQ(cache.use(buffer.all()), ordered);
  EXPECT_EQ(cache.use(buffer.page(3), RDMAPIN_RELAXED_ORDERING), relaxed);
  const std::uint64_t upgraded = cache.use(buffer.all(), RDMAPIN_REMOTE_READ);
  EXPECT_EQ(device.region(upgraded).rights & RDMAPIN_RELAXED_ORDERING, 0U);
}

TEST_F(Rights, AnExactLeaseHasOnlyItsOwnBytesAndRightsAndDiesAtRelease) {
  const Cache cache{device.get(), "eager_access=all"};
  const std::uint64_t kept = cache.use(buffer.all());
  const Memory part = buffer.bytes(100, 5000);

  Lease lease = cache.acquire(part, RDMAPIN_EXACT | RDMAPIN_REMOTE_READ);

  const Region region = device.region(lease.key());
  EXPECT_TRUE(region.is(part));
  EXPECT_EQ(region.rights, RDMAPIN_REMOTE_READ);
  lease.release();
  EXPECT_FALSE(device.accepts(region.key));
  EXPECT_TRUE(device.accepts(kept));
}

TEST_F(Rights, NobodyElseGetsAnExactLeasesKey) {
  const Cache cache{device.get()};
  const Lease lease = cache.acquire(buffer.all(), RDMAPIN_EXACT);

  EXPECT_FALSE(cache.holds(buffer.all()));
  EXPECT_NE(cache.use(buffer.all(), RDMAPIN_EXACT), lease.key());
}

using RealRights = RealCachingTest;
RUN_ON_REAL_DEVICES(RealRights);

TEST_P(RealRights, AlternatingReadAndWriteRegistersTwiceAndTheFirstKeyLastsUntilReleased) {
  std::array<std::byte, 50'000> stack{};
  fill(stack, 1);
  const Cache cache{device()};
  const Lease first = cache.acquire(stack, RDMAPIN_REMOTE_READ);

  for (int round = 0; round < 1000; ++round) {
    const Lease reader = cache.acquire(stack, RDMAPIN_REMOTE_READ);
    cache.use(stack, RDMAPIN_REMOTE_WRITE);
  }
  must(rdmapin_progress(cache.get()));

  EXPECT_TRUE(peer().writes(cache.acquire(stack, RDMAPIN_REMOTE_WRITE), stack));
  EXPECT_TRUE(peer().reads(first, stack));
  EXPECT_EQ(cache.stats().registrations, 2U);
}

TEST_P(RealRights, WithEagerAccessReadThenWriteRegistersOnce) {
  const Mapping buffer{pages(4)};
  const Cache cache{device(), "eager_access=all"};
  const Lease reader = cache.acquire(buffer.all(), RDMAPIN_REMOTE_READ);

  EXPECT_TRUE(peer().writes(cache.acquire(buffer.all(), RDMAPIN_REMOTE_WRITE), buffer.all()));
  EXPECT_TRUE(peer().reads(reader, buffer.all()));
  EXPECT_EQ(cache.stats().registrations, 1U);
}

TEST_P(RealRights, AWritableKeyDoesNotReachTheLocalOnlyPagesBesideIt) {
  const Mapping buffer{pages(4)};
  const Cache cache{device()};
  const Lease local = cache.acquire(buffer.all(), RDMAPIN_LOCAL_WRITE);
  const Lease remote = cache.acquire(buffer.page(0, 2), RDMAPIN_REMOTE_WRITE);
  rdmapin_segment too_long = remote.first();
  too_long.length += 1;

  EXPECT_TRUE(peer().can_write(remote.first()));
  EXPECT_FALSE(peer().can_write(too_long));
  // io_uring has no rights: any slot can be written.
  EXPECT_EQ(peer().can_write(local.first()), !on_verbs());
}

TEST_P(RealRights, AnExactKeyStopsAtItsLastByteAndAtRelease) {
  const Mapping buffer{pages(2)};
  const Cache cache{device()};
  const Memory part = buffer.bytes(100, 1000);
  Lease lease = cache.acquire(part, RDMAPIN_EXACT | kRemoteReadWrite);
  const rdmapin_segment given_to_peer = lease.first();
  rdmapin_segment too_long = given_to_peer;
  too_long.length += 1;

  EXPECT_TRUE(peer().writes(lease, part));
  EXPECT_FALSE(peer().can_read(too_long));
  lease.release();
  EXPECT_FALSE(peer().can_read(given_to_peer));
}

TEST_P(RealRights, ARelaxedKeyMovesData) {
  const Mapping buffer{pages(2)};
  const Cache cache{device()};

  EXPECT_TRUE(peer().writes(
      cache.acquire(buffer.all(), RDMAPIN_RELAXED_ORDERING | kRemoteReadWrite), buffer.all()));
}

}  // namespace
}  // namespace rdmapin::test
