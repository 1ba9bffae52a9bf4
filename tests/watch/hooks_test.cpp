// watch=hooks: the caller announces its unmaps, and the watcher checks that it does.
#include <atomic>
#include <future>

#include "support/fixtures.hpp"

namespace rdmapin::test {
namespace {

class Hooks : public RealCachingTest {
 protected:
  Mapping buffer{pages(2)};
};
RUN_ON_REAL_DEVICES(Hooks);

TEST_P(Hooks, AreTrustedWhileTheyAnnounceEveryUnmap) {
  const Cache cache{device(), "watch=hooks"};
  cache.use(buffer.all(), kRemoteReadWrite);

  must(cache.invalidate(buffer.all()));
  buffer.replace();

  EXPECT_TRUE(peer().writes(cache.acquire(buffer.all(), kRemoteReadWrite), buffer.all()));
  EXPECT_TRUE(cache.holds(buffer.all()));
  EXPECT_STREQ(cache.stats().watch, "hooks");
}

TEST_P(Hooks, ThatMissAnUnmapLeaveNoStaleKeyAndAreNotTrustedAgain) {
  const Cache cache{device(), "watch=hooks"};
  const Mapping other{pages(1)};
  cache.use(other.all());
  cache.use(buffer.all(), kRemoteReadWrite);

  buffer.replace_without_libc();

  EXPECT_TRUE(peer().writes(cache.acquire(buffer.all(), kRemoteReadWrite), buffer.all()));
  EXPECT_STREQ(cache.stats().watch, "strict");
  EXPECT_FALSE(cache.holds(other.all())) << "it would go on hitting with no check";
}

TEST_P(Hooks, NeedNotAnnounceDiscardedPages) {
  const Cache cache{device(), "watch=hooks"};
  cache.use(buffer.all(), kRemoteReadWrite);

  ASSERT_EQ(madvise(buffer.data(), buffer.size(), MADV_DONTNEED), 0);

  EXPECT_TRUE(peer().writes(cache.acquire(buffer.all(), kRemoteReadWrite), buffer.all()));
  EXPECT_STREQ(cache.stats().watch, "hooks");
}

TEST_P(Hooks, WinTheRaceBetweenThreadsThatMapWhatOthersUnmap) {
  const Cache cache{device(), "watch=hooks"};
  std::atomic<int> stale = 0;
  const auto race = [&] {
    const Peer own_peer{device()};
    for (int round = 0; round < 200; ++round) {
      void* const start =
          mmap(nullptr, pages(1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      const Memory memory{static_cast<std::byte*>(start), pages(1)};
      cache.use(memory, kRemoteReadWrite);
      if (!own_peer.writes(cache.acquire(memory, kRemoteReadWrite), memory)) ++stale;
      must(cache.invalidate(memory));
      unmap(memory);
    }
  };

  std::future<void> racers[] = {std::async(std::launch::async, race),
                                std::async(std::launch::async, race)};
  for (auto& racer : racers) racer.get();

  EXPECT_EQ(stale, 0);
  EXPECT_GT(cache.stats().hits, 0U);
  EXPECT_STREQ(cache.stats().watch, "hooks");
}

}  // namespace
}  // namespace rdmapin::test
