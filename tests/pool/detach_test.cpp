#include <algorithm>
#include <atomic>
#include <thread>

#include "pool/pool.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

using Detaching = PoolTest;
class RealDetaching : public RealDeviceTest {};
RUN_ON_REAL_DEVICES(RealDetaching);

TEST_P(RealDetaching, KillsTheKeysAndKeepsTheBytesBeyondTheCache) {
  std::optional<Cache> cache{std::in_place, device()};
  const TestPool pool{
      *cache, {.buffer_size = 3000, .buffers = 2, .max_buffers = 8, .rights = kRemoteReadWrite}};
  const auto mover = transfer::open_mover(device());
  const auto buffers = pool.take_all();
  for (const auto& buffer : buffers) ASSERT_EQ(mover->write(buffer, pattern(3000, 1)), 0);
  pool.put_all(buffers);

  ASSERT_TRUE(succeeded(rdmapin_pool_detach(pool.get())));

  for (const auto& buffer : buffers) EXPECT_FALSE(peer().can_write(buffer));
  cache.reset();
  for (const auto& buffer : buffers) {
    EXPECT_TRUE(std::ranges::equal(memory_of(buffer), pattern(3000, 1)));
  }
}

TEST_F(Detaching, LeavesAPoolThatSaysSoAndDoesNotGrowOrWait) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 64, .max_buffers = 128}};
  rdmapin_segment buffer = pool.take();
  const void* const addr = buffer.addr;
  pool.put(buffer);
  ASSERT_NE(pool.stats().cached, 0U);

  ASSERT_TRUE(succeeded(rdmapin_pool_detach(pool.get())));

  const auto says_detached = [](int code) {
    return failed_with(code, -EINVAL, "invalid-argument") &&
           mentions(last_error_text(), "detached");
  };
  EXPECT_TRUE(says_detached(rdmapin_pool_get(pool.get(), 0, &buffer)));
  EXPECT_TRUE(says_detached(
      rdmapin_pool_wait(pool.get(), RDMAPIN_POOL_RECEIVER, RDMAPIN_POOL_FOREVER, &buffer)));
  EXPECT_TRUE(says_detached(rdmapin_pool_segment(pool.get(), addr, 0, &buffer)));
  EXPECT_TRUE(says_detached(rdmapin_pool_put(pool.get(), addr)));
  EXPECT_EQ(rdmapin_pool_contains(pool.get(), addr), 1);
  EXPECT_EQ(pool.stats().buffers, 0U);
  EXPECT_TRUE(succeeded(rdmapin_pool_detach(pool.get())));
  EXPECT_EQ(device.live(), 0U);
}

TEST_F(Detaching, IsRefusedWhileABufferOrALeaseIsOutAndFreesNothing) {
  const TestPool pool{cache, {.buffer_size = pages(1), .buffers = 2, .max_buffers = 8}};
  const auto buffers = pool.take_all();
  for (const auto& buffer : buffers) memory_of(buffer)[0] = std::byte{7};
  EXPECT_TRUE(failed_with(rdmapin_pool_detach(pool.get()), -EBUSY, "in-use"));
  for (const auto& buffer : buffers) EXPECT_TRUE(device.accepts(buffer.keys.rkey));
  {
    const Lease lease = cache.acquire(memory_of(buffers[0]));
    pool.put_all(buffers);

    EXPECT_TRUE(failed_with(rdmapin_pool_detach(pool.get()), -EBUSY, "in-use"));

    EXPECT_TRUE(device.accepts(lease.key()));
    const auto again = pool.take_all();
    EXPECT_EQ(again.size(), 8U);
    for (const auto& buffer : again) EXPECT_TRUE(device.accepts(buffer.keys.rkey));
    pool.put_all(again);
  }
  EXPECT_TRUE(succeeded(rdmapin_pool_detach(pool.get())));
  EXPECT_EQ(device.live(), 0U);
  for (const auto& buffer : buffers) EXPECT_EQ(memory_of(buffer)[0], std::byte{7});
}

TEST_F(Detaching, NeverKillsTheKeyOfABufferThatAnotherThreadGets) {
  for (int round = 0; round < 20; ++round) {
    const TestPool pool{cache, {.buffer_size = 64, .buffers = 64}};
    std::atomic<bool> started{false};
    std::thread user{[&] {
      rdmapin_segment buffer;
      int code = 0;
      while ((code = rdmapin_pool_get(pool.get(), 0, &buffer)) == 0) {
        EXPECT_TRUE(device.accepts(buffer.keys.rkey));
        pool.put(buffer);
        started = true;
        std::this_thread::yield();
      }
      EXPECT_EQ(code, -EINVAL);
      started = true;
    }};
    while (!started) std::this_thread::yield();
    int code = 0;
    while ((code = rdmapin_pool_detach(pool.get())) == -EBUSY) std::this_thread::yield();
    user.join();
    EXPECT_EQ(code, 0);
    EXPECT_EQ(device.live(), 0U);
  }
}

}  // namespace
}  // namespace rdmapin::test
