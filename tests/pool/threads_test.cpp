#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <future>
#include <random>

#include "pool/pool.hpp"
#include "support/child.hpp"
#include "support/text.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

using Reserve = PoolTest;
using Threads = PoolTest;

constexpr std::uint64_t kPatienceNs = std::chrono::nanoseconds{kPatience}.count();

// Returns once the new thread waits, or has its buffer.
std::future<rdmapin_segment> start_waiting(const TestPool& pool, std::uint32_t flags) {
  const std::uint64_t before = pool.stats().waiters;
  auto waiter = std::async(std::launch::async, [&pool, flags] {
    rdmapin_segment buffer;
    must(rdmapin_pool_wait(pool.get(), flags, kPatienceNs, &buffer));
    return buffer;
  });
  EXPECT_TRUE(eventually([&] { return pool.stats().waiters > before; }));
  return waiter;
}

TEST_F(Reserve, SendersThatDrainThePoolLeaveItAndTimeOutWithTheNumbers) {
  const TestPool pool{cache, {.buffer_size = 1024, .buffers = 40, .reserve = 8}};
  const auto sent = pool.take_all();
  rdmapin_segment none;

  const auto start = std::chrono::steady_clock::now();
  EXPECT_TRUE(
      failed_with(rdmapin_pool_wait(pool.get(), 0, 20'000'000, &none), -ETIMEDOUT, "pool-empty"));

  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds{20});
  for (const char* part : {"20 ms", "32 of 40", "8 of a reserve of 8"}) {
    EXPECT_TRUE(mentions(last_error_text(), part));
  }
  const auto received = pool.take_all(RDMAPIN_POOL_RECEIVER);
  EXPECT_EQ(sent.size(), 32U);
  EXPECT_EQ(received.size(), 8U);
  pool.put_all(sent);
  pool.put_all(received);
}

TEST_F(Reserve, IsRefilledBeforeASenderGetsAnything) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 40, .reserve = 2}};
  auto held = pool.take_all(RDMAPIN_POOL_RECEIVER);
  auto sender = start_waiting(pool, 0);
  auto receiver = start_waiting(pool, RDMAPIN_POOL_RECEIVER);

  pool.put(held[0]);
  held[0] = receiver.get();
  pool.put(held[0]);
  pool.put(held[1]);
  EXPECT_TRUE(pool.take_all().empty());
  EXPECT_EQ(pool.stats().waiters, 1U);
  pool.put(held[2]);

  pool.put(sender.get());
  pool.put_all({held.begin() + 3, held.end()});
}

TEST_F(Threads, BuffersIdleWithASleepingOrExitedThreadAreTakenBeforeThePoolGrows) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 100, .max_buffers = 200, .reserve = 4}};
  Gate asleep;
  std::thread sleeper{[&] {
    pool.put(pool.take());
    asleep.pass();
  }};
  EXPECT_TRUE(asleep.wait_for_arrival());
  std::thread{[&] { pool.put(pool.take()); }}.join();
  EXPECT_EQ(pool.stats().idle, 100U);

  std::vector<rdmapin_segment> buffers(96);
  for (auto& buffer : buffers) buffer = pool.take();

  EXPECT_EQ(pool.stats().arenas, 1U);
  pool.put_all(buffers);
  asleep.open();
  sleeper.join();
}

TEST_F(Threads, PutsAndGetsGoOnWhileThePoolGrows) {
  const TestPool pool{cache, {.buffer_size = pages(1), .buffers = 1, .max_buffers = 2}};
  const auto first = pool.take();
  Gate registering;
  device.before_register([&](const Region&) {
    registering.pass();
    return 0;
  });
  auto grower = std::async(std::launch::async, [&] { return pool.take(); });
  EXPECT_TRUE(registering.wait_for_arrival());

  pool.put(first);
  EXPECT_EQ(pool.take().addr, first.addr);

  registering.open();
  pool.put(grower.get());
  pool.put(first);
}

TEST_F(Threads, AWarmGetAndPutMakeNoSystemCall) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 64}};
  const auto cycle = [&] {
    for (int round = 0; round < 1000; ++round) pool.put(pool.take());
  };
  const auto calls = count_system_calls(cycle, cycle);
  if (!calls) GTEST_SKIP() << "seccomp cannot report system calls here";
  EXPECT_EQ(*calls, 0U);
}

// Threads take, stamp, trade and return buffers. Each holds so few that the pool always has one to
// spare, wherever it lies, so no get may fail.
void trade_buffers(std::uint32_t seed) {
  constexpr std::size_t kThreads = 4;
  std::mt19937 choose{seed};
  const std::size_t most_held = 1 + choose() % 40;
  const std::size_t reserve = choose() % 4;
  const std::size_t total = kThreads * most_held + 1 + reserve;
  FakeDevice device{{.max_region_bytes = pages(2)}};
  const Cache cache{device.get()};
  const TestPool pool{cache,
                      {.buffer_size = 1000,
                       .buffers = seed % 2 == 0 ? total : reserve + 1,
                       .max_buffers = total,
                       .grow_buffers = 7,
                       .reserve = reserve}};
  std::atomic<void*> traded{pool.take().addr};

  const auto work = [&](std::uint32_t own_seed) {
    std::mt19937 random{own_seed};
    std::vector<std::pair<void*, std::uint64_t>> held;
    const auto hold = [&](void* addr) {
      held.emplace_back(addr, *static_cast<std::uint64_t*>(addr) = random());
    };
    const auto let_go = [&] {
      std::swap(held[random() % held.size()], held.back());
      const auto [addr, stamp] = held.back();
      held.pop_back();
      EXPECT_EQ(*static_cast<std::uint64_t*>(addr), stamp) << "two threads had one buffer";
      return addr;
    };
    for (int round = 0; round < 300; ++round) {
      const std::size_t wanted = random() % 2 == 0 ? most_held : random() % most_held;
      while (held.size() < wanted) {
        const auto buffer = pool.take(random() % 4 == 0 ? RDMAPIN_POOL_RECEIVER : 0);
        EXPECT_EQ(pool.segment(buffer.addr).keys.rkey, buffer.keys.rkey);
        hold(buffer.addr);
      }
      if (!held.empty()) hold(traded.exchange(let_go()));
      if (random() % 4 == 0) std::this_thread::yield();
      while (held.size() > wanted) must(rdmapin_pool_put(pool.get(), let_go()));
    }
    while (!held.empty()) must(rdmapin_pool_put(pool.get(), let_go()));
  };
  std::array<std::future<void>, kThreads> threads;
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, work, static_cast<std::uint32_t>(choose()));
  }
  for (auto& thread : threads) thread.get();

  must(rdmapin_pool_put(pool.get(), traded));
  const auto all = pool.take_all();
  EXPECT_EQ(all.size(), total - reserve);
  pool.put_all(all);
}

TEST(Property, NoBufferIsLostOrSharedAndNoGetFailsWhileOneIsIdle) {
  for (std::uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    trade_buffers(seed);
  }
}

TEST(Property, TheSameHoldsWhereThreadsCannotBeFenced) {
  run_in_child({.refused_calls = {SYS_membarrier}}, [] {
    for (std::uint32_t seed = 0; seed < 4; ++seed) trade_buffers(seed);
  });
}

TEST_F(Threads, NoWaiterIsForgottenWhenThereAreMoreThreadsThanBuffers) {
  const TestPool pool{cache, {.buffer_size = 64, .buffers = 3, .reserve = 1}};
  std::array<std::future<void>, 6> threads;
  std::uint32_t flags = 0;
  for (auto& thread : threads) {
    flags ^= RDMAPIN_POOL_RECEIVER;
    thread = std::async(std::launch::async, [&pool, flags] {
      for (int round = 0; round < 2000; ++round) {
        rdmapin_segment buffer;
        must(rdmapin_pool_wait(pool.get(), flags, RDMAPIN_POOL_FOREVER, &buffer));
        if (round % 32 == 0) std::this_thread::yield();
        pool.put(buffer);
      }
    });
  }
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(pool.stats().idle, 3U);
}

}  // namespace
}  // namespace rdmapin::test
