// What reaches libibverbs, for the capabilities that Soft-RoCE lacks. No byte moves here.
#include <rdmapin/arena.h>
#include <rdmapin/verbs.h>

#include <optional>

#include "odp/mock_card.hpp"
#include "odp/sparse.hpp"
#include "support/fixtures.hpp"

namespace rdmapin::test {
namespace {

constexpr unsigned kOnDemand = IBV_ACCESS_ON_DEMAND;

std::uintptr_t address_of(Memory memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

class MockedCard : public testing::Test {
 protected:
  // The device reads the card's capabilities here, once.
  void open(const char* settings) {
    cache.reset();
    rdmapin_device* device = nullptr;
    must(rdmapin_device_from_pd(card.pd(), &device));
    device_.reset(device);
    cache.emplace(device, settings);
  }

  void TearDown() override {
    cache.reset();
    device_.reset();
    EXPECT_EQ(card.live_regions(), 0U);
  }

  testing::AssertionResult refused(std::uint32_t flags, std::string_view words) {
    auto result = failed_with(cache->try_use(buffer.all(), flags), -EOPNOTSUPP, "odp-unsupported");
    if (!result || last_error_text().find(words) != std::string::npos) return result;
    return testing::AssertionFailure() << last_error_text();
  }

  unsigned last_access() const { return card.granted.at(card.granted.size() - 1).access; }

  MockCard card;
  Mapping buffer{pages(16)};
  std::optional<Cache> cache;

 private:
  OwnedDevice device_;
};

TEST_F(MockedCard, PinsByDefault) {
  open(nullptr);

  cache->use(buffer.all(), RDMAPIN_LOCAL_WRITE);

  EXPECT_EQ(last_access(), IBV_ACCESS_LOCAL_WRITE);
}

TEST_F(MockedCard, ImplicitRangesShareOneRegionUntilTheLastGoes) {
  open("odp=implicit");

  EXPECT_EQ(cache->use(buffer.page(0), RDMAPIN_LOCAL_WRITE),
            cache->use(buffer.page(8), RDMAPIN_LOCAL_WRITE));

  const MockCard::Registration everything{0, SIZE_MAX, kOnDemand | IBV_ACCESS_LOCAL_WRITE};
  EXPECT_EQ(card.granted, std::vector{everything});
  must(cache->revoke(buffer.page(0)));
  EXPECT_EQ(card.live_regions(), 1U);
  must(cache->revoke(buffer.page(8)));
  EXPECT_EQ(card.live_regions(), 0U);
}

TEST_F(MockedCard, TheImplicitKeyNeverHasRemoteRights) {
  open("odp=implicit,eager_access=remote_read+remote_write");

  const std::uint64_t remote = cache->use(buffer.page(0), kRemoteReadWrite);
  const std::uint64_t local = cache->use(buffer.page(4), RDMAPIN_LOCAL_WRITE);
  const std::uint64_t upgraded = cache->use(buffer.page(4), RDMAPIN_REMOTE_READ);

  EXPECT_NE(remote, local);
  EXPECT_NE(upgraded, local);
  ASSERT_EQ(card.granted.size(), 3U);
  EXPECT_EQ(card.granted[0].length, pages(1));
  EXPECT_EQ(card.granted[1].access, kOnDemand | IBV_ACCESS_LOCAL_WRITE);
  EXPECT_EQ(card.granted[2].length, pages(1));
}

TEST_F(MockedCard, AnExactLeaseGetsItsOwnRegionUnderImplicit) {
  open("odp=implicit");
  const Memory bytes = buffer.bytes(5, 100);

  cache->use(bytes, RDMAPIN_EXACT);

  const MockCard::Registration exactly{address_of(bytes), 100, kOnDemand};
  EXPECT_EQ(card.granted, std::vector{exactly});
}

TEST_F(MockedCard, RelaxedOrderingReachesTheCard) {
  for (const char* settings : {"odp=explicit", "odp=implicit"}) {
    open(settings);
    cache->use(buffer.all(), RDMAPIN_RELAXED_ORDERING);
    EXPECT_EQ(last_access(), kOnDemand | IBV_ACCESS_RELAXED_ORDERING) << settings;
  }
}

TEST_F(MockedCard, ImplicitIsRefusedByACardWithExplicitAlone) {
  card.caps.general_caps = IBV_ODP_SUPPORT;
  open("odp=implicit");

  EXPECT_TRUE(refused(0, "not implicit"));
  EXPECT_TRUE(card.granted.empty());
}

TEST_F(MockedCard, EachTransportHasItsOwnCapabilities) {
  card.caps.per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
  card.xrc_caps = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_SRQ_RECV | IBV_ODP_SUPPORT_WRITE;

  open("odp=explicit,odp_transport=uc");
  EXPECT_TRUE(refused(0, "on uc queue pairs"));
  open("odp=explicit,odp_transport=ud");
  EXPECT_TRUE(succeeded(cache->try_use(buffer.all())));
  EXPECT_TRUE(refused(RDMAPIN_LOCAL_WRITE, "on ud queue pairs"));
  open("odp=explicit,odp_transport=xrc");
  EXPECT_TRUE(succeeded(cache->try_use(buffer.all(), RDMAPIN_REMOTE_WRITE)));
  EXPECT_TRUE(refused(RDMAPIN_REMOTE_READ, "on xrc queue pairs"));
}

TEST_F(MockedCard, AMissingOperationIsRefusedByExplicitAndPinnedByAuto) {
  card.caps.per_transport_caps.rc_odp_caps &= ~std::uint32_t{IBV_ODP_SUPPORT_ATOMIC};

  open("odp=explicit");
  EXPECT_TRUE(refused(RDMAPIN_REMOTE_ATOMIC, "atomic"));
  open("odp=auto,odp_min_bytes=1");
  cache->use(buffer.all(), RDMAPIN_REMOTE_ATOMIC);
  EXPECT_EQ(last_access(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
}

TEST_F(MockedCard, AutoPinsWhatTheCardWillNotPage) {
  card.on_demand_error = EOPNOTSUPP;
  open("odp=auto,odp_min_bytes=1");

  cache->use(buffer.all());

  EXPECT_EQ(last_access(), 0U);
  EXPECT_EQ(cache->stats().on_demand, 0U);
}

TEST_F(MockedCard, AutoTellsWhyPinningFailedWhenPagingFailsToo) {
  card.pinning_error = EFAULT;
  card.on_demand_error = EINVAL;
  open("odp=auto");

  EXPECT_EQ(cache->try_use(buffer.all()), -EFAULT);
  EXPECT_EQ(cache->stats().regions, 0U);
}

TEST_F(MockedCard, EagerRightsDoNotLetAWriteOntoReadOnlyMemory) {
  open("odp=explicit,eager_access=remote_write");
  protect(buffer.all(), PROT_READ);

  cache->use(buffer.all());

  EXPECT_EQ(last_access(), kOnDemand);
  EXPECT_TRUE(
      failed_with(cache->try_use(buffer.all(), RDMAPIN_REMOTE_WRITE), -EFAULT, "read-only-memory"));
}

TEST_F(MockedCard, AnArenaIsPinned) {
  open("odp=implicit");
  const rdmapin_arena_options options{.struct_size = sizeof options, .size = pages(16)};
  rdmapin_arena* arena = nullptr;

  must(rdmapin_arena_create(cache->get(), &options, &arena));

  EXPECT_EQ(last_access() & kOnDemand, 0U);
  must(rdmapin_arena_destroy(arena));
}

TEST_F(MockedCard, APrefetchPast4GiBGoesInPiecesThatLeaveNoGap) {
  open("odp=explicit");
  const SparseMapping large{9 * kGibibyte + pages(3)};
  Lease lease = cache->acquire(large.all());
  ASSERT_EQ(card.granted.at(0).length, large.all().size());

  must(rdmapin_prefetch(lease.get(), 7, large.all().size() - 7, 0));

  std::uint64_t next = address_of(large.all()) + 7;
  for (const MockCard::Advice& piece : card.advice) {
    EXPECT_EQ(piece.range.addr, next);
    EXPECT_EQ(piece.range.lkey, lease.first().keys.lkey);
    next += piece.range.length;
  }
  EXPECT_EQ(next, address_of(large.all()) + large.all().size());
}

TEST_F(MockedCard, APrefetchWritesAndWaitsOnlyWhenAsked) {
  open("odp=explicit");
  Lease lease = cache->acquire(buffer.all(), RDMAPIN_LOCAL_WRITE);

  must(rdmapin_prefetch(lease.get(), 0, 1, RDMAPIN_PREFETCH_WAIT));
  must(rdmapin_prefetch(lease.get(), 0, 1, RDMAPIN_PREFETCH_WRITE));

  ASSERT_EQ(card.advice.size(), 2U);
  EXPECT_EQ(card.advice[0].kind, IBV_ADVISE_MR_ADVICE_PREFETCH);
  EXPECT_EQ(card.advice[0].flags, IBV_ADVISE_MR_FLAG_FLUSH);
  EXPECT_EQ(card.advice[1].kind, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
  EXPECT_EQ(card.advice[1].flags, 0U);
}

TEST_F(MockedCard, OnlyTheFirstAcquirePrefetches) {
  open("odp=explicit,odp_prefetch=wait");
  cache->use(buffer.all(), RDMAPIN_REMOTE_WRITE);
  cache->use(buffer.all(), RDMAPIN_REMOTE_WRITE);
  open("odp=implicit,odp_prefetch=start");
  cache->use(buffer.page(3));

  ASSERT_EQ(card.advice.size(), 2U);
  EXPECT_EQ(card.advice[0].kind, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE);
  EXPECT_EQ(card.advice[0].flags, IBV_ADVISE_MR_FLAG_FLUSH);
  EXPECT_EQ(card.advice[0].range.length, buffer.size());
  EXPECT_EQ(card.advice[1].flags, 0U);
  EXPECT_EQ(card.advice[1].range.addr, address_of(buffer.page(3)));
}

TEST_F(MockedCard, AFailedPrefetchIsExplainedAndDoesNotFailTheAcquire) {
  card.advice_error = EOPNOTSUPP;
  open("odp=explicit,odp_prefetch=wait");

  Lease lease = cache->acquire(buffer.all());

  EXPECT_TRUE(failed_with(rdmapin_prefetch(lease.get(), 0, 1, 0), -EOPNOTSUPP, "odp-unsupported"));
  card.advice_error = EFAULT;
  EXPECT_TRUE(failed_with(rdmapin_prefetch(lease.get(), 0, 1, 0), -EFAULT, "unmapped-memory"));
}

TEST_F(MockedCard, ABadPrefetchNeverReachesTheCard) {
  open("odp=explicit");
  Lease lease = cache->acquire(buffer.all());
  const rdmapin_lease empty{};

  EXPECT_EQ(rdmapin_prefetch(nullptr, 0, 1, 0), -EINVAL);
  EXPECT_EQ(rdmapin_prefetch(&empty, 0, 1, 0), -EINVAL);
  EXPECT_EQ(rdmapin_prefetch(lease.get(), 1, buffer.size(), 0), -EINVAL);
  EXPECT_EQ(rdmapin_prefetch(lease.get(), UINT64_MAX, 2, 0), -EINVAL);
  EXPECT_EQ(rdmapin_prefetch(lease.get(), 0, 1, RDMAPIN_PREFETCH_WRITE), -EINVAL);
  EXPECT_EQ(rdmapin_prefetch(lease.get(), 0, 1, 64), -EINVAL);
  EXPECT_TRUE(card.advice.empty());
}

}  // namespace
}  // namespace rdmapin::test
