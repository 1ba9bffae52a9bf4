#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "pool/pool.hpp"
#include "support/child.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

using Buffers = PoolTest;
using Growth = PoolTest;
class RealBuffers : public RealDeviceTest {};
RUN_ON_REAL_DEVICES(RealBuffers);

std::uintptr_t number(const void* addr) { return reinterpret_cast<std::uintptr_t>(addr); }

TEST_P(RealBuffers, MoveBytesBothWaysThroughTheirKeysInEveryArena) {
  const Cache cache{device()};
  const TestPool pool{
      cache, {.buffer_size = 3000, .buffers = 4, .max_buffers = 16, .rights = kRemoteReadWrite}};
  const auto mover = transfer::open_mover(device());
  const auto buffers = pool.take_all();
  ASSERT_EQ(buffers.size(), 16U);

  std::uint32_t seed = 0;
  for (const auto& buffer : buffers) ASSERT_EQ(mover->write(buffer, pattern(3000, ++seed)), 0);
  seed = 0;
  for (const auto& buffer : buffers) {
    const Memory tail = memory_of(buffer).subspan(101);
    std::vector<std::byte> seen(tail.size());
    EXPECT_TRUE(std::ranges::equal(memory_of(buffer), pattern(3000, ++seed)));
    EXPECT_EQ(mover->read(pool.segment(tail.data()), seen), 0);
    EXPECT_TRUE(std::ranges::equal(seen, tail));
  }
  pool.put_all(buffers);
}

TEST(PoolTeardown, AFailedDestroyLeavesNoBufferWithADeadKey) {
  FakeDevice device;
  const Cache cache{device.get()};
  const rdmapin_pool_options options{sizeof options, 4096, 4};
  rdmapin_pool* pool = nullptr;
  must(rdmapin_pool_create(cache.get(), &options, &pool));
  device.before_deregister([](const Region&) { return -EIO; });
  ASSERT_EQ(rdmapin_pool_destroy(pool), -EIO);
  device.before_deregister([](const Region&) { return 0; });
  must(rdmapin_flush(cache.get()));

  rdmapin_segment buffer;
  must(rdmapin_pool_get(pool, 0, &buffer));
  EXPECT_TRUE(device.accepts(buffer.keys.rkey));
  must(rdmapin_pool_put(pool, buffer.addr));
  EXPECT_TRUE(succeeded(rdmapin_pool_destroy(pool)));
}

TEST(PoolLayout, HugePagesGiveWayWhenTheyWouldCutKeysShorterThanABuffer) {
  FakeDevice device{{.max_region_bytes = 3 << 20}};
  const Cache cache{device.get()};
  const TestPool pool{cache, {.buffer_size = 5 << 19, .buffers = 4}};
  const auto buffers = pool.take_all();
  EXPECT_EQ(buffers.size(), 4U);
  pool.put_all(buffers);
}

TEST_P(RealBuffers, APeerThatWritesIntoIdleOnesDoesNotHarmThePool) {
  const Cache cache{device()};
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 64, .rights = kRemoteReadWrite}};
  const auto before = pool.take_all();
  pool.put_all(before);
  std::set<void*> missing;
  for (const auto& buffer : before) {
    ASSERT_TRUE(peer().can_write(buffer));
    missing.insert(buffer.addr);
  }

  const auto after = pool.take_all();

  for (const auto& buffer : after) EXPECT_EQ(missing.erase(buffer.addr), 1U);
  EXPECT_TRUE(missing.empty());
  pool.put_all(after);
}

TEST(RealGrowth, StopsAtAnOrdinaryUsersLimitAndSaysSo) {
  run_in_child({.memlock_bytes = 1 << 20}, [] {
    const OwnedDevice device = open_or_skip("io_uring");
    if (!device) return;
    const Cache cache{device.get()};
    const TestPool pool{cache, {.buffer_size = 65536, .buffers = 3, .max_buffers = UINT64_MAX}};

    const auto buffers = pool.take_all();

    EXPECT_TRUE(mentions(last_error_text(), "memlock-limit"));
    EXPECT_GE(buffers.size(), 6U);
    EXPECT_LE(buffers.size(), 16U);
    pool.put_all(buffers);
  });
}

TEST(SmallRegions, NoBufferLiesAcrossTwoKeysOnAnyDevice) {
  for (const std::size_t size : {std::size_t{1000}, pages(1) + 1, pages(3), pages(4)}) {
    const std::size_t count = 5 * (pages(4) / ((size + 63) / 64 * 64));
    FakeDevice roomy;
    FakeDevice small{
        {.max_region_bytes = pages(4) + 100, .max_regions = 5, .addresses_by_offset = true}};
    const Cache cache{{roomy.get(), small.get()}, nullptr};
    const TestPool pool{cache, {.buffer_size = size, .buffers = count}};
    const auto buffers = pool.take_all();

    EXPECT_EQ(buffers.size(), count);
    for (const auto& buffer : buffers) {
      const rdmapin_segment there = pool.segment(buffer.addr, 1);
      const Memory first = roomy.region(buffer.keys.rkey).memory;
      const Memory second = small.region(there.keys.rkey).memory;
      for (const Memory region : {first, second}) {
        EXPECT_GE(number(buffer.addr), number(region.data()));
        EXPECT_LE(number(buffer.addr) + size, number(region.data()) + region.size());
      }
      EXPECT_EQ(buffer.remote_addr, number(buffer.addr));
      EXPECT_EQ(there.remote_addr, number(buffer.addr) - number(second.data()));
      EXPECT_EQ(there.length, size);
    }
    pool.put_all(buffers);
  }
}

TEST(SmallRegions, ABufferLargerThanAKeyIsRefused) {
  FakeDevice device{{.max_region_bytes = pages(4)}};
  const Cache cache{device.get()};
  const rdmapin_pool_options options{sizeof options, pages(4) + 1, 1};
  rdmapin_pool* pool = nullptr;

  EXPECT_TRUE(
      failed_with(rdmapin_pool_create(cache.get(), &options, &pool), -E2BIG, "region-too-large"));
  EXPECT_EQ(device.attempts(), 0U);
}

TEST_F(Buffers, AreAlignedAndApart) {
  for (const std::uint64_t alignment : {1U, 8U, 512U, 4096U, 1U << 17}) {
    for (const std::uint64_t size : {1U, 7U, 4097U}) {
      const TestPool pool{cache, {.buffer_size = size, .buffers = 9, .alignment = alignment}};
      auto buffers = pool.take_all();
      std::ranges::sort(buffers, {}, &rdmapin_segment::addr);

      EXPECT_EQ(buffers.size(), 9U);
      std::uintptr_t end = 0;
      for (const auto& buffer : buffers) {
        EXPECT_EQ(number(buffer.addr) % alignment, 0U);
        EXPECT_GE(number(buffer.addr), end);
        end = number(buffer.addr) + size;
      }
      pool.put_all(buffers);
    }
  }
  EXPECT_EQ(device.live(), 0U);
}

TEST_F(Buffers, WrongPutsAreRefusedAndChangeNothing) {
  const TestPool pool{cache, {.buffer_size = 100, .buffers = 64}};
  const TestPool other{cache, {.buffer_size = 100, .buffers = 1}};
  const auto held = pool.take();
  const auto returned = pool.take();
  const auto foreign = other.take();
  pool.put(returned);
  std::byte* const start = memory_of(held).data();

  for (const void* addr :
       std::initializer_list<const void*>{returned.addr, foreign.addr, start + 1, start + 100,
                                          start + 63L * 128, &pool, nullptr}) {
    const auto try_put = [&] {
      EXPECT_TRUE(failed_with(rdmapin_pool_put(pool.get(), addr), -EINVAL, "invalid-argument"));
    };
    try_put();
    std::thread{try_put}.join();
  }

  const auto rest = pool.take_all();
  EXPECT_EQ(rest.size(), 63U);
  pool.put_all(rest);
  pool.put(held);
  other.put(foreign);
}

TEST_F(Buffers, OptionsThatMakeNoSenseAreRefusedBeforeAnyRegistration) {
  constexpr std::size_t kSize = sizeof(rdmapin_pool_options);
  rdmapin_pool* pool = nullptr;
  const auto create = [&](const rdmapin_pool_options& options) {
    return rdmapin_pool_create(cache.get(), &options, &pool);
  };
  for (const rdmapin_pool_options& options :
       std::initializer_list<rdmapin_pool_options>{{0, 64, 1},
                                                   {kSize, 0, 1},
                                                   {kSize, 64, 0},
                                                   {kSize, 64, 2, 1},
                                                   {kSize, 64, 2, 0, 0, 3},
                                                   {kSize, 64, 2, 0, 0, 0, 48}}) {
    EXPECT_TRUE(failed_with(create(options), -EINVAL, "invalid-argument"));
  }
  EXPECT_TRUE(failed_with(create({kSize, UINT64_MAX, 1}), -EOVERFLOW, "length-overflow"));
  EXPECT_TRUE(failed_with(create({kSize, 1UL << 32, 1UL << 32}), -EOVERFLOW, "length-overflow"));
  EXPECT_LT(create({kSize, 64, 1UL << 50}), 0);
  EXPECT_EQ(pool, nullptr);
  EXPECT_EQ(device.attempts(), 0U);
}

TEST_F(Buffers, BadArgumentsAreRefusedEvenWithABufferAtHand) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 8}};
  const auto buffer = pool.take();
  pool.put(buffer);
  rdmapin_segment out;

  EXPECT_EQ(rdmapin_pool_get(pool.get(), RDMAPIN_REMOTE_READ, &out), -EINVAL);
  EXPECT_EQ(rdmapin_pool_get(pool.get(), 0, nullptr), -EINVAL);
  EXPECT_EQ(rdmapin_pool_wait(nullptr, 0, 0, &out), -EINVAL);
  EXPECT_EQ(rdmapin_pool_put(nullptr, buffer.addr), -EINVAL);
  EXPECT_EQ(rdmapin_pool_segment(pool.get(), buffer.addr, 1, &out), -EINVAL);
  EXPECT_EQ(rdmapin_pool_segment(pool.get(), &out, 0, &out), -EINVAL);
  EXPECT_EQ(pool.stats().out, 0U);
}

TEST_F(Buffers, ThePoolOutlastsADestroyWhileABufferOrALeaseIsOut) {
  const TestPool pool{cache, {.buffer_size = pages(1), .buffers = 2, .max_buffers = 8}};
  const auto buffers = pool.take_all();
  EXPECT_TRUE(failed_with(rdmapin_pool_destroy(pool.get()), -EBUSY, "in-use"));
  EXPECT_TRUE(mentions(last_error_text(), "8 of 8"));
  const Lease lease = cache.acquire(memory_of(buffers[0]));
  EXPECT_EQ(lease.key(), buffers[0].keys.rkey);
  pool.put_all(buffers);

  EXPECT_TRUE(failed_with(rdmapin_pool_destroy(pool.get()), -EBUSY, "in-use"));

  const auto again = pool.take_all();
  EXPECT_EQ(again.size(), 8U);
  for (const auto& buffer : again) EXPECT_TRUE(device.accepts(buffer.keys.rkey));
  pool.put_all(again);
}

TEST_F(Buffers, AForkedChildIsRefused) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 64}};
  const auto held = pool.take();

  const pid_t child = fork();
  if (child == 0) {
    rdmapin_segment out;
    const bool refused = rdmapin_pool_get(pool.get(), 0, &out) == -ECHILD &&
                         rdmapin_pool_put(pool.get(), held.addr) == -ECHILD &&
                         rdmapin_pool_segment(pool.get(), held.addr, 0, &out) == -ECHILD &&
                         rdmapin_pool_detach(pool.get()) == -ECHILD &&
                         rdmapin_pool_destroy(pool.get()) == -ECHILD;
    _exit(refused ? 0 : 1);
  }

  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  pool.put(held);
}

TEST_F(Growth, GoesByTheStepUpToTheCapAndEveryBufferIsFoundByAddress) {
  const TestPool pool{
      cache, {.buffer_size = pages(1), .buffers = 1, .max_buffers = 300, .grow_buffers = 2}};

  const auto buffers = pool.take_all();

  EXPECT_EQ(buffers.size(), 300U);
  EXPECT_EQ(pool.stats().arenas, 151U);
  for (const auto& buffer : buffers) {
    const rdmapin_segment last = pool.segment(&memory_of(buffer).back());
    EXPECT_EQ(last.keys.rkey, buffer.keys.rkey);
    EXPECT_EQ(last.length, 1U);
  }
  pool.put_all(buffers);
}

TEST_F(Growth, ARefusalIsReportedAndTheNextGetTriesAgain) {
  const TestPool pool{cache, {.buffer_size = pages(1), .buffers = 2, .max_buffers = 4}};
  device.refuse_with(-EIO);
  const auto first = pool.take_all();
  EXPECT_TRUE(mentions(last_error_text(), "could not grow"));
  device.refuse_with(0);

  const auto second = pool.take_all();

  EXPECT_EQ(first.size(), 2U);
  EXPECT_EQ(second.size(), 2U);
  EXPECT_EQ(pool.stats().failed_growths, 1U);
  pool.put_all(first);
  pool.put_all(second);
}

}  // namespace
}  // namespace rdmapin::test
