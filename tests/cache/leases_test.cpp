#include <algorithm>
#include <array>
#include <cstring>

#include "support/fixtures.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

using Leases = CachingTest;

TEST_F(Leases, ReleasingTwiceIsAnErrorAndTakesNothingFromOtherHolders) {
  const Cache cache{device.get()};
  const Lease other = cache.acquire(buffer.all());
  Lease lease = cache.acquire(buffer.all());

  ASSERT_TRUE(succeeded(rdmapin_release(lease.get())));
  EXPECT_TRUE(is_empty(*lease.get()));
  EXPECT_TRUE(failed_with(rdmapin_release(lease.get()), -EINVAL, "invalid-argument"));

  must(rdmapin_flush(cache.get()));
  EXPECT_TRUE(device.accepts(other.key()));
}

TEST_F(Leases, ACacheWithALeaseOutRefusesToBeDestroyedAndGoesOnWorking) {
  const Cache cache{device.get()};
  const std::uint64_t idle = cache.use(buffer.page(9));

  // A miss, a hit and an exact lease.
  for (const std::uint32_t flags : {0U, 0U, std::uint32_t{RDMAPIN_EXACT}}) {
    const Lease lease = cache.acquire(buffer.page(0), flags);
    ASSERT_TRUE(failed_with(rdmapin_cache_destroy(cache.get()), -EBUSY, "in-use"));
    EXPECT_TRUE(device.accepts(lease.key()));
    EXPECT_EQ(cache.use(buffer.page(9)), idle);
  }
}

TEST_F(Leases, ADeviceThatACacheUsesRefusesToCloseAndGoesOnWorking) {
  const Cache cache{device.get()};

  ASSERT_TRUE(failed_with(rdmapin_device_close(device.get()), -EBUSY, "in-use"));

  EXPECT_TRUE(succeeded(cache.try_use(buffer.all())));
}

TEST_F(Leases, ThousandsOnOneEntryKeepItUntilTheLastIsReleased) {
  const Cache cache{device.get()};
  std::vector<Lease> leases;
  for (std::size_t index = 0; index < 5000; ++index) {
    leases.push_back(cache.acquire(buffer.bytes(index, 1)));
  }
  must(cache.invalidate(buffer.all()));

  for (std::size_t index = 0; index < leases.size(); ++index) {
    if (index != 4000) leases[index].release();
  }
  must(rdmapin_flush(cache.get()));
  EXPECT_TRUE(device.accepts(leases[4000].key()));
  leases.clear();
  EXPECT_TRUE(eventually([&] { return device.live() == 0; }));
}

TEST_F(Leases, ThousandsOfEntriesCanBeHeldAtOnce) {
  constexpr std::size_t kCount = 3000;
  const Mapping large{pages(kCount)};
  const Cache cache{device.get(), "max_bytes=unlimited"};
  std::vector<Lease> leases;
  for (std::size_t page = 0; page < kCount; ++page) {
    cache.use(large.page(page));
    leases.push_back(cache.acquire(large.page(page)));
  }

  must(rdmapin_flush(cache.get()));
  EXPECT_EQ(device.live(), kCount);
  leases.clear();
  must(rdmapin_flush(cache.get()));
  EXPECT_EQ(device.live(), 0U);
}

class Batch : public CachingTest {
 protected:
  Batch() { std::memset(leases.data(), 0xa5, sizeof leases); }

  rdmapin_request request(std::size_t page, std::uint32_t flags = 0) const {
    return {buffer.page(page).data(), pages(1), flags};
  }

  std::array<rdmapin_lease, 4> leases;
};

TEST_F(Batch, GivesALeaseForEachRequestInOrder) {
  const Cache cache{device.get()};
  const std::uint64_t kept = cache.use(buffer.page(0));
  const std::array requests{request(0), request(5, RDMAPIN_REMOTE_READ), request(5),
                            request(0, RDMAPIN_EXACT)};

  ASSERT_TRUE(succeeded(rdmapin_acquire_batch(cache.get(), requests.data(), 4, leases.data())));

  for (std::size_t index = 0; index < 4; ++index) {
    EXPECT_EQ(leases[index].first.addr, requests[index].addr);
  }
  EXPECT_EQ(leases[0].first.keys.rkey, kept);
  EXPECT_EQ(leases[1].first.keys.rkey, leases[2].first.keys.rkey);
  EXPECT_EQ(device.registrations(), 3U);
  EXPECT_TRUE(succeeded(rdmapin_release_batch(leases.data(), 4)));
  EXPECT_TRUE(std::ranges::all_of(leases, is_empty));
}

TEST_F(Batch, OneBadRequestLeavesNoLeaseAndNoNewRegistration) {
  const Cache cache{device.get()};
  const std::uint64_t kept = cache.use(buffer.page(0));
  unmap(buffer.page(7));
  const std::array requests{request(0), request(1, RDMAPIN_REMOTE_WRITE), request(7), request(2)};

  EXPECT_TRUE(failed_with(rdmapin_acquire_batch(cache.get(), requests.data(), 4, leases.data()),
                          -EFAULT, "unmapped-memory"));

  EXPECT_TRUE(std::ranges::all_of(leases, is_empty));
  EXPECT_EQ(device.live(), 1U);
  EXPECT_TRUE(device.accepts(kept));
}

TEST_F(Batch, AnEmptyOneSucceeds) {
  const Cache cache{device.get()};

  EXPECT_TRUE(succeeded(rdmapin_acquire_batch(cache.get(), nullptr, 0, nullptr)));
  EXPECT_TRUE(succeeded(rdmapin_release_batch(nullptr, 0)));
}

TEST_F(Batch, ReleasingGoesOnPastAnEmptyLease) {
  const Cache cache{device.get()};
  const std::array requests{request(0), request(1), request(2), request(3)};
  must(rdmapin_acquire_batch(cache.get(), requests.data(), 4, leases.data()));
  must(rdmapin_release(&leases[1]));

  EXPECT_TRUE(failed_with(rdmapin_release_batch(leases.data(), 4), -EINVAL, "invalid-argument"));

  EXPECT_TRUE(std::ranges::all_of(leases, is_empty));
}

}  // namespace
}  // namespace rdmapin::test
