// Two queue pairs, with rdmapin's keys on both sides of every transfer.
#include <rdmapin/verbs.h>

#include <algorithm>
#include <optional>

#include "support/fixtures.hpp"
#include "transfer/loopback.hpp"

namespace rdmapin::test {
namespace {

transfer::LocalBuffer local(const Lease& lease) {
  const rdmapin_segment& segment = lease.first();
  return {segment.addr, static_cast<std::uint32_t>(segment.length),
          static_cast<std::uint32_t>(segment.keys.lkey)};
}

transfer::RemoteBuffer remote(const Lease& lease) {
  return {lease.first().remote_addr, static_cast<std::uint32_t>(lease.key())};
}

bool has_pattern(Memory memory, std::uint32_t seed) {
  return std::ranges::equal(memory, pattern(memory.size(), seed));
}

class QueuePairs : public testing::Test {
  OwnedDevice device_;

 protected:
  static constexpr std::uint32_t kSent = 1;
  static constexpr std::uint32_t kUntouched = 2;

  void SetUp() override {
    SKIP_UNLESS_MEMORY_CAN_BE_WATCHED();
    device_ = open_or_skip("verbs");
    if (!device_) return;
    ibv_pd* pd = nullptr;
    must(rdmapin_device_pd(device_.get(), &pd));
    std::string why_not;
    wire = transfer::Loopback::open(pd, &why_not);
    ASSERT_NE(wire, nullptr) << why_not;
    cache.emplace(device_.get());
    fill(source, kSent);
    fill(target, kUntouched);
  }

  int write() {
    return wire->rdma_write(local(cache->acquire(source)),
                            remote(cache->acquire(target, RDMAPIN_REMOTE_WRITE)));
  }

  // Unaligned, differently on each side, and longer than a packet.
  Mapping source_pages{pages(6)}, target_pages{pages(6)};
  Memory source = source_pages.bytes(13, pages(4) + 5);
  Memory target = target_pages.bytes(pages(1) - 7, source.size());
  std::unique_ptr<transfer::Loopback> wire;
  std::optional<Cache> cache;
};

TEST_F(QueuePairs, AWriteDeliversItsBytes) {
  EXPECT_EQ(write(), 0);

  EXPECT_TRUE(has_pattern(target, kSent));
}

TEST_F(QueuePairs, AReadFetchesItsBytes) {
  EXPECT_EQ(wire->rdma_read(local(cache->acquire(target, RDMAPIN_LOCAL_WRITE)),
                            remote(cache->acquire(source, RDMAPIN_REMOTE_READ))),
            0);

  EXPECT_TRUE(has_pattern(target, kSent));
}

TEST_F(QueuePairs, ASendNeedsOnlyLocalRights) {
  EXPECT_EQ(
      wire->send(local(cache->acquire(source)), local(cache->acquire(target, RDMAPIN_LOCAL_WRITE))),
      0);

  EXPECT_TRUE(has_pattern(target, kSent));
}

TEST_F(QueuePairs, BothSidesHitUntilTheirMemoryIsReplaced) {
  ASSERT_EQ(write(), 0);
  ASSERT_EQ(write(), 0);
  EXPECT_EQ(cache->stats().registrations, 2U);

  source_pages.replace();
  target_pages.replace();
  fill(source, 3);

  EXPECT_EQ(write(), 0);
  EXPECT_TRUE(has_pattern(target, 3));
}

TEST_F(QueuePairs, ARevokedKeyGivesThePeerAnAccessError) {
  const Lease from = cache->acquire(source);
  const transfer::RemoteBuffer given = remote(cache->acquire(target, kRemoteReadWrite));
  ASSERT_EQ(wire->rdma_write(local(from), given), 0);
  fill(target, kUntouched);

  must(cache->revoke(target));

  EXPECT_EQ(wire->rdma_write(local(from), given), -EACCES);
  EXPECT_TRUE(has_pattern(target, kUntouched));
}

TEST_F(QueuePairs, AMissingRightGivesThePeerAnAccessError) {
  const Lease from = cache->acquire(source, RDMAPIN_LOCAL_WRITE);
  const Lease into = cache->acquire(target, RDMAPIN_LOCAL_WRITE | RDMAPIN_REMOTE_READ);

  EXPECT_EQ(wire->rdma_write(local(from), remote(into)), -EACCES);
  EXPECT_EQ(wire->rdma_read(local(into), remote(from)), -EACCES);

  EXPECT_TRUE(has_pattern(target, kUntouched));
}

TEST_F(QueuePairs, AnAddressOutsideAnExactLeaseGivesThePeerAnAccessError) {
  const Lease byte = cache->acquire(source.first(1));
  const Lease exact = cache->acquire(target.subspan(50, 100), RDMAPIN_REMOTE_WRITE | RDMAPIN_EXACT);
  const auto [start, key] = remote(exact);

  EXPECT_EQ(wire->rdma_write(local(byte), {start - 1, key}), -EACCES);
  EXPECT_EQ(wire->rdma_write(local(byte), {start + 100, key}), -EACCES);
  EXPECT_TRUE(has_pattern(target, kUntouched));

  EXPECT_EQ(wire->rdma_write(local(byte), {start + 99, key}), 0);
  EXPECT_EQ(target[149], source[0]);
}

}  // namespace
}  // namespace rdmapin::test
