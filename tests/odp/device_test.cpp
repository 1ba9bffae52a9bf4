// On-demand paging on real devices, judged by the bytes that move.
#include <fcntl.h>
#include <rdmapin/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "odp/sparse.hpp"
#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "transfer/loopback.hpp"

namespace rdmapin::test {
namespace {

// Asks libibverbs and not the library, so that a broken query fails tests and does not skip them.
bool can_page(rdmapin_device* device) {
  ibv_pd* pd = nullptr;
  ibv_device_attr_ex card{};
  return rdmapin_device_pd(device, &pd) == 0 &&
         ibv_query_device_ex(pd->context, nullptr, &card) == 0 &&
         (card.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0;
}

bool is_resident(Memory page) {
  unsigned char state = 0;
  return mincore(page.data(), page.size(), &state) == 0 && (state & 1) != 0;
}

// Soft-RoCE in Linux 7.3 copies each on-demand packet to the start of its page. One packet that
// starts a page is right whatever the driver, so most tests move that.
constexpr std::size_t kPacket = 256;
Memory packet_at(Memory pages) { return pages.first(kPacket); }

transfer::LocalBuffer local(const Lease& lease, Memory part) {
  return {part.data(), static_cast<std::uint32_t>(part.size()),
          static_cast<std::uint32_t>(lease.first().keys.lkey)};
}

class OnDemand : public testing::Test {
  OwnedDevice device_;

 protected:
  void SetUp() override {
    device_ = open_or_skip("verbs");
    if (!device_) return;
    if (!can_page(device())) GTEST_SKIP() << "the card has no on-demand paging";
    must(rdmapin_device_pd(device(), &pd));
    peer.emplace(device());
  }

  rdmapin_device* device() const { return device_.get(); }

  // A device that was opened before a change of user stops working.
  void reopen() {
    peer.reset();
    SetUp();
  }

  // A peer writes into part of a region, no longer than `buffer`, and reads it back.
  testing::AssertionResult round_trip(std::uint64_t rkey, Memory part) {
    const Mapping own{2 * buffer.size()};
    const Memory sent = own.bytes(0, part.size());
    const Memory fetched = own.bytes(part.size(), part.size());
    fill(sent, ++seed_);
    const Cache pinning{device()};
    const Lease lease = pinning.acquire(own.all(), RDMAPIN_LOCAL_WRITE);
    const transfer::RemoteBuffer remote{reinterpret_cast<std::uintptr_t>(part.data()),
                                        static_cast<std::uint32_t>(rkey)};
    const auto wire = transfer::Loopback::open(pd);
    int code = wire->rdma_write(local(lease, sent), remote);
    if (code == 0) code = wire->rdma_read(local(lease, fetched), remote);
    if (code != 0) return testing::AssertionFailure() << "the transfer gave " << code;
    return testing::AssertionResult{std::ranges::equal(part, sent) &&
                                    std::ranges::equal(fetched, sent)};
  }

  // Shows Soft-RoCE's fault with a region that libibverbs registers, so rdmapin has no part in it.
  bool driver_drops_page_offsets() {
    const Mapping page{pages(1)};
    const std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region{
        ibv_reg_mr_iova2(pd, page.data(), page.size(),
                         reinterpret_cast<std::uintptr_t>(page.data()),
                         IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | kRemoteReadWrite),
        ibv_dereg_mr};
    return region && !round_trip(region->rkey, page.bytes(1000, kPacket)) &&
           std::ranges::equal(packet_at(page.all()), pattern(kPacket, seed_));
  }

  Mapping buffer{pages(8)};
  ibv_pd* pd = nullptr;
  std::optional<Peer> peer;

 private:
  std::uint32_t seed_ = 0;
};

TEST_F(OnDemand, MovesBytesThroughUntouchedMemoryAndPinsNothing) {
  const Cache cache{device(), "odp=explicit"};
  const std::uint64_t pinned = kernel_pinned_bytes();

  const Lease lease = cache.acquire(buffer.all(), kRemoteReadWrite);

  EXPECT_EQ(kernel_pinned_bytes(), pinned);
  EXPECT_FALSE(is_resident(buffer.page(2)));
  EXPECT_EQ(cache.stats().pinned_bytes, 0U);
  EXPECT_EQ(cache.stats().on_demand, 1U);
  EXPECT_TRUE(round_trip(lease.key(), packet_at(buffer.page(2))));
}

TEST_F(OnDemand, MovesUnalignedBytesOverSeveralPages) {
  if (driver_drops_page_offsets()) {
    GTEST_SKIP()
        << "the driver puts on-demand bytes at the start of their page, without rdmapin too";
  }
  const Cache cache{device(), "odp=explicit"};
  const Memory unaligned = buffer.bytes(13, pages(5));

  EXPECT_TRUE(round_trip(cache.acquire(unaligned, kRemoteReadWrite).key(), unaligned));
}

TEST_F(OnDemand, ServesBothEndsOfASend) {
  const Cache cache{device(), "odp=explicit"};
  const Memory from = packet_at(buffer.page(0));
  const Memory into = packet_at(buffer.page(4));
  fill(from, 1);
  const Lease sent = cache.acquire(from);
  const Lease received = cache.acquire(into, RDMAPIN_LOCAL_WRITE);

  EXPECT_EQ(transfer::Loopback::open(pd)->send(local(sent, from), local(received, into)), 0);

  EXPECT_TRUE(std::ranges::equal(from, into));
}

TEST_F(OnDemand, AKeptKeyFollowsTheMemoryWithNoWatcher) {
  const Cache cache{device(), "odp=explicit,watch=off"};
  ASSERT_TRUE(round_trip(cache.use(buffer.all(), kRemoteReadWrite), packet_at(buffer.all())));

  buffer.replace_without_libc();

  EXPECT_TRUE(round_trip(cache.use(buffer.all(), kRemoteReadWrite), packet_at(buffer.all())));
  EXPECT_EQ(cache.stats().registrations, 1U);
}

TEST_F(OnDemand, AnOldKeyReachesNewMemoryUntilItIsRevoked) {
  const Cache cache{device(), "odp=explicit"};
  const rdmapin_segment given = cache.acquire(buffer.all(), kRemoteReadWrite).first();
  buffer.replace();
  EXPECT_TRUE(round_trip(given.keys.rkey, packet_at(buffer.all())));

  must(cache.revoke(buffer.all()));

  EXPECT_FALSE(peer->can_write(given));
}

TEST_F(OnDemand, AHitMakesNoSystemCall) {
  const Cache cache{device(), "odp=explicit,watch=strict"};
  const auto use = [&] { cache.use(buffer.all()); };

  const auto calls = count_system_calls(use, use);

  if (!calls) GTEST_SKIP() << "seccomp cannot count system calls here";
  EXPECT_EQ(*calls, 0U);
}

TEST_F(OnDemand, HolesAndReadOnlyMemoryAreRefusedAtAcquire) {
  unmap(buffer.page(1));
  protect(buffer.page(5), PROT_READ);

  for (const char* settings : {"odp=explicit", "odp=auto", "odp=auto,odp_min_bytes=1"}) {
    SCOPED_TRACE(settings);
    const Cache cache{device(), settings};
    EXPECT_TRUE(failed_with(cache.try_use(buffer.page(0, 3)), -EFAULT, "unmapped-memory"));
    EXPECT_TRUE(failed_with(cache.try_use(buffer.page(4, 3), RDMAPIN_LOCAL_WRITE), -EFAULT,
                            "read-only-memory"));
  }
}

TEST_F(OnDemand, OneKeyReachesPast4GiB) {
  const SparseMapping large{5 * kGibibyte};
  const Cache cache{device(), "odp=auto"};

  const Lease lease = cache.acquire(large.all(), kRemoteReadWrite);

  ASSERT_EQ(lease.first().length, large.all().size());
  EXPECT_TRUE(round_trip(lease.key(), packet_at(large.all().subspan(4 * kGibibyte))));
  EXPECT_TRUE(round_trip(lease.key(), packet_at(large.all().last(pages(1)))));
}

TEST_F(OnDemand, AutoPinsBelowItsThreshold) {
  const Cache cache{device(), "odp=auto,odp_min_bytes=1M"};
  const Mapping large{kMebibyte};

  const Lease pinned = cache.acquire(buffer.all());
  const Lease paged = cache.acquire(large.all());

  EXPECT_EQ(cache.stats().pinned_bytes, buffer.size());
  EXPECT_EQ(cache.stats().on_demand, 1U);
}

TEST_F(OnDemand, AnOrdinaryUserGoesBeyondTheLockedMemoryLimit) {
  run_in_child({.memlock_bytes = kMebibyte}, [&] {
    reopen();
    const SparseMapping large{64 * kMebibyte};
    ASSERT_TRUE(failed_with(Cache(device()).try_use(large.all()), -ENOMEM, "memlock-limit"));

    for (const char* settings : {"odp=explicit", "odp=auto"}) {
      const Cache cache{device(), settings};
      const Lease lease = cache.acquire(large.all(), kRemoteReadWrite);
      EXPECT_TRUE(round_trip(lease.key(), packet_at(large.all().last(pages(1))))) << settings;
    }
  });
}

TEST_F(OnDemand, AutoPagesAFileMappingThatCannotBePinned) {
  const char* const folder = std::getenv("RDMAPIN_TEST_DISK");
  std::string path = std::string{folder != nullptr ? folder : "/var/tmp"} + "/mapped-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0) GTEST_SKIP() << "cannot create " << path;
  const std::shared_ptr<void> removal{nullptr, [&](void*) {
                                        close(file);
                                        unlink(path.c_str());
                                      }};
  ASSERT_EQ(ftruncate(file, static_cast<off_t>(buffer.size())), 0);
  ASSERT_NE(
      mmap(buffer.data(), buffer.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0),
      MAP_FAILED);
  const int pinning = Cache(device()).try_use(buffer.all(), RDMAPIN_REMOTE_WRITE);
  if (pinning == 0) GTEST_SKIP() << "the kernel pins mappings of " << path;
  EXPECT_TRUE(failed_with(pinning, -EFAULT, "file-backed-memory"));
  const Cache cache{device(), "odp=auto"};

  EXPECT_TRUE(round_trip(cache.use(buffer.all(), kRemoteReadWrite), packet_at(buffer.page(1))));

  std::vector<std::byte> stored(buffer.size());
  ASSERT_EQ(msync(buffer.data(), buffer.size(), MS_SYNC), 0);
  ASSERT_EQ(pread(file, stored.data(), stored.size(), 0), std::ssize(stored));
  EXPECT_TRUE(std::ranges::equal(stored, buffer.all()));
}

TEST_F(OnDemand, APrefetchThatWaitsBringsItsPagesIn) {
  const Cache cache{device(), "odp=explicit"};
  Lease lease = cache.acquire(buffer.all(), RDMAPIN_REMOTE_WRITE);

  const int code = rdmapin_prefetch(lease.get(), pages(2), pages(2),
                                    RDMAPIN_PREFETCH_WRITE | RDMAPIN_PREFETCH_WAIT);

  if (code == -EOPNOTSUPP) {
    EXPECT_TRUE(failed_with(code, -EOPNOTSUPP, "odp-unsupported"));
    GTEST_SKIP() << "the card's provider has no ibv_advise_mr";
  }
  EXPECT_TRUE(succeeded(code));
  EXPECT_TRUE(is_resident(buffer.page(3)));
  EXPECT_FALSE(is_resident(buffer.page(6)));
}

class WithoutOnDemand : public RealDeviceTest {
 protected:
  void SetUp() override {
    RealDeviceTest::SetUp();
    if (device() != nullptr && can_page(device())) GTEST_SKIP() << "the card has on-demand paging";
  }

  Mapping buffer{pages(8)};
};
RUN_ON_REAL_DEVICES(WithoutOnDemand);

TEST_P(WithoutOnDemand, ExplicitAndImplicitAreRefused) {
  for (const char* settings : {"odp=explicit", "odp=implicit"}) {
    const Cache cache{device(), settings};
    EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -EOPNOTSUPP, "odp-unsupported"));
    EXPECT_EQ(cache.stats().registrations, 0U);
  }
}

TEST_P(WithoutOnDemand, AutoPinsAndPrefetchDoesNothing) {
  const Cache cache{device(), "odp=auto,odp_min_bytes=1,odp_prefetch=wait"};

  Lease lease = cache.acquire(buffer.all(), kRemoteReadWrite);

  EXPECT_EQ(cache.stats().pinned_bytes, buffer.size());
  EXPECT_TRUE(succeeded(rdmapin_prefetch(lease.get(), 0, buffer.size(), RDMAPIN_PREFETCH_WAIT)));
  EXPECT_TRUE(peer().writes(lease, buffer.all()));
}

}  // namespace
}  // namespace rdmapin::test
