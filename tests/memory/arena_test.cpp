#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <rdmapin/arena.hpp>

#include "memory/arena_support.hpp"
#include "support/child.hpp"

namespace rdmapin::test {
namespace {

std::size_t present_pages(Memory memory) {
  std::vector<unsigned char> present(memory.size() / pages(1));
  EXPECT_EQ(mincore(memory.data(), memory.size(), present.data()), 0);
  return static_cast<std::size_t>(std::count(present.begin(), present.end(), 1));
}

bool is_mapped(Memory memory) { return msync(memory.data(), memory.size(), MS_ASYNC) == 0; }

class Arenas : public testing::Test {
 protected:
  FakeDevice device;
  Cache cache{device.get()};
};

class RealArenas : public RealDeviceTest {};
RUN_ON_REAL_DEVICES(RealArenas);

TEST_P(RealArenas, MoveDataAndLeaveNothingPinned) {
  const Cache cache{device()};
  {
    const MadeArena arena{cache.get(), {.size = 300'001, .rights = kRemoteReadWrite}};
    const Memory part = arena.memory().last(5000);
    fill(part, 1);
    const Lease lease = cache.acquire(part, kRemoteReadWrite | RDMAPIN_CACHED_ONLY);
    EXPECT_TRUE(peer().reads(lease, pattern(part.size(), 1)));
    EXPECT_TRUE(peer().writes(lease, part));
  }
  EXPECT_EQ(cache.stats().registrations, 1U);
  EXPECT_EQ(cache.stats().pinned_bytes, 0U);
}

TEST_P(RealArenas, AreUnharmedByAForkedChild) {
  const Cache cache{device()};
  const MadeArena arena{cache.get(), {.size = pages(8), .rights = kRemoteReadWrite}};
  const Memory memory = arena.memory();
  const pid_t child = fork();
  if (child == 0) {
    const bool absent = !is_mapped(memory);
    const bool refused = rdmapin_arena_detach(arena.get()) != 0;
    _exit(absent && refused && rdmapin_arena_destroy(arena.get()) == 0 ? 0 : 1);
  }
  fill(memory, 2);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(peer().reads(cache.acquire(memory, RDMAPIN_REMOTE_READ), pattern(memory.size(), 2)));
}

TEST_F(Arenas, HitWithNoSystemCallAndSurviveAFlush) {
  const MadeArena arena{cache.get(), {.size = kMiB}};
  const Memory part = arena.memory().subspan(100, 100);
  must(rdmapin_flush(cache.get()));
  const auto use = [&] { cache.use(part); };
  EXPECT_EQ(count_system_calls(use, use).value_or(0), 0U);
  EXPECT_EQ(device.registrations(), 1U);
}

TEST_F(Arenas, PadAnOddSizeOnlyALittleAndSayWhy) {
  const MadeArena arena{cache.get(), {.size = 2 * kMiB + 1}};
  EXPECT_EQ(arena.info().size, 2 * kMiB + 1);
  EXPECT_EQ(arena.info().mapped_bytes, 2 * kMiB + pages(1));
  EXPECT_EQ(arena.info().pages, RDMAPIN_PAGES_4K);
  EXPECT_EQ(arena.info().page_entries, arena.info().mapped_bytes / pages(1));
  EXPECT_TRUE(mentions(arena.why_not(RDMAPIN_PAGES_2M), "to 4 MiB"));
}

TEST_F(Arenas, AreChargedAtBasePagesWhenHugeOnesAreOnlyPartlyGranted) {
  if (MadeArena{nullptr, {.size = 2 * kMiB, .pages = RDMAPIN_PAGES_THP}}.code() != 0) {
    GTEST_SKIP() << last_error_text();
  }
  const auto disable_midway = [](void*, std::uint32_t, std::uint64_t done, std::uint64_t) {
    return prctl(PR_SET_THP_DISABLE, done == 16 * kMiB, 0, 0, 0);
  };
  const MadeArena arena{
      cache.get(),
      {.size = 32 * kMiB, .pages = RDMAPIN_PAGES_THP, .threads = 1, .progress = disable_midway}};
  EXPECT_EQ(arena.info().pages, RDMAPIN_PAGES_THP);
  EXPECT_GT(arena.info().huge_bytes, 0U);
  EXPECT_LT(arena.info().huge_bytes, 32 * kMiB);
  EXPECT_EQ(arena.info().page_entries, 32 * kMiB / pages(1));
}

TEST(ArenaPages, NamedTransparentOnesFailWhereDisabledAndAutoGoesOn) {
  run_in_child({}, [] {
    ASSERT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
    const MadeArena named{nullptr, {.size = 4 * kMiB, .pages = RDMAPIN_PAGES_THP}};
    EXPECT_TRUE(failed_with(named.code(), -EOPNOTSUPP, "hugepage-pool-short"));
    EXPECT_NE(MadeArena(nullptr, {.size = 4 * kMiB}).info().pages, RDMAPIN_PAGES_THP);
  });
}

TEST_F(Arenas, AreMadeFirstAttachedLaterAndKeepTheirBytes) {
  const MadeArena arena{nullptr, {.size = pages(4)}};
  EXPECT_EQ(present_pages(arena.memory()), 4U);
  fill(arena.memory(), 3);
  rdmapin_segment segment{};
  EXPECT_EQ(rdmapin_arena_segment(arena.get(), 0, 0, &segment), -EINVAL);
  for (int round = 0; round < 2; ++round) {
    must(rdmapin_arena_attach(arena.get(), cache.get()));
    EXPECT_TRUE(failed_with(rdmapin_arena_attach(arena.get(), cache.get()), -EBUSY, "in-use"));
    EXPECT_EQ(arena.info().keys, 1U);
    must(rdmapin_arena_detach(arena.get()));
    EXPECT_EQ(device.live(), 0U);
  }
  EXPECT_TRUE(std::ranges::equal(arena.memory(), pattern(pages(4), 3)));
}

TEST_F(Arenas, WrapTheCallersMemoryWithoutChangingOrFreeingIt) {
  const Mapping mapping{pages(8)};
  const Memory part = mapping.bytes(10, pages(6));
  fill(part.first(100), 4);
  {
    const MadeArena arena{cache.get(), {.size = part.size(), .memory = part.data()}};
    EXPECT_EQ(arena.memory().data(), part.data());
    EXPECT_EQ(present_pages(mapping.all()), 7U);
    EXPECT_TRUE(cache.holds(part));
    const MadeArena overlapping{cache.get(), {.size = 1, .memory = part.data()}};
    EXPECT_TRUE(failed_with(overlapping.code(), -EEXIST, "in-use"));
  }
  EXPECT_EQ(device.live(), 0U);
  EXPECT_TRUE(std::ranges::equal(part.first(100), pattern(100, 4)));
}

TEST_F(Arenas, RefuseAFileThatIsShorterThanItsMapping) {
  const int file = memfd_create("short", 0);
  void* const memory = mmap(nullptr, pages(2), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  const MadeArena arena{cache.get(),
                        {.size = pages(2), .memory = memory, .rights = RDMAPIN_LOCAL_WRITE}};
  EXPECT_TRUE(failed_with(arena.code(), -EFAULT, "unmapped-memory"));
  munmap(memory, pages(2));
}

TEST_F(Arenas, StayWhileALeaseInsideIsOut) {
  Memory memory;
  {
    const MadeArena arena{cache.get(), {.size = pages(4)}};
    memory = arena.memory();
    const Lease lease = cache.acquire(memory.last(1));
    EXPECT_TRUE(failed_with(rdmapin_arena_destroy(arena.get()), -EBUSY, "in-use"));
    EXPECT_TRUE(device.accepts(lease.key()));
  }
  EXPECT_FALSE(is_mapped(memory));
}

TEST(ArenaKeys, CoverItOnEveryDevice) {
  const FakeDevice small{{.max_region_bytes = pages(4)}};
  const FakeDevice by_offset{{.addresses_by_offset = true}};
  const Cache cache{{small.get(), by_offset.get()}, nullptr};
  const MadeArena arena{cache.get(), {.size = pages(10) - 1, .threads = 3}};
  EXPECT_EQ(arena.info().keys, 3U);
  rdmapin_segment last{};
  must(rdmapin_arena_segment(arena.get(), 1, pages(8) + 5, &last));
  EXPECT_EQ(last.length, pages(2) - 6);
  EXPECT_EQ(last.remote_addr, 5U);
  EXPECT_EQ(by_offset.region(last.keys.rkey).memory.data(), arena.memory().data() + pages(8));
  EXPECT_EQ(rdmapin_arena_segment(arena.get(), 2, 0, &last), -EINVAL);
  EXPECT_EQ(rdmapin_arena_segment(arena.get(), 0, pages(10) - 1, &last), -EINVAL);
}

TEST_F(Arenas, RollBackWhenOneCardRefusesAndTrySmallerPages) {
  constexpr std::uint64_t kSize = 37'280'006;
  FakeDevice picky;
  picky.before_register(
      [](const Region& region) { return region.memory.size() % (2 * kMiB) == 0 ? -EINVAL : 0; });
  const Cache both{{device.get(), picky.get()}, nullptr};
  EXPECT_NE(MadeArena(both.get(), {.size = kSize, .pages = RDMAPIN_PAGES_THP}).code(), 0);
  EXPECT_EQ(device.live(), 0U);
  const MadeArena arena{both.get(), {.size = kSize}};
  EXPECT_EQ(arena.info().pages, RDMAPIN_PAGES_4K);
  EXPECT_NE(arena.why_not(RDMAPIN_PAGES_THP), "");
  EXPECT_EQ(device.live(), 1U);
}

TEST_F(Arenas, ShrinkUntilTheDeviceAcceptsButNotBelowTheMinimum) {
  device.before_register(
      [](const Region& region) { return region.memory.size() > kMiB ? -ENOMEM : 0; });
  EXPECT_EQ(MadeArena(cache.get(), {.size = 8 * kMiB, .min_size = kMiB + 1}).code(), -ENOMEM);
  const MadeArena arena{cache.get(), {.size = 8 * kMiB, .min_size = 1}};
  EXPECT_EQ(arena.info().asked_size, 8 * kMiB);
  EXPECT_LE(arena.info().size, kMiB);
  EXPECT_GT(arena.info().size, kMiB / 2);
}

TEST(ArenaLimits, LockedMemoryIsRefusedUpFrontOrShrunkTo) {
  run_in_child({.memlock_bytes = 8 * kMiB}, [] {
    const OwnedDevice first = open_or_skip("io_uring");
    if (!first) return;
    const OwnedDevice second = open_named("io_uring");
    const Cache cache{{first.get(), second.get()}, nullptr};
    const MadeArena refused{cache.get(), {.size = 6 * kMiB, .progress = must_not_start}};
    EXPECT_TRUE(failed_with(refused.code(), -ENOMEM, "memlock-limit"));
    EXPECT_LE(MadeArena(cache.get(), {.size = kGiB, .min_size = pages(1)}).info().size, 4 * kMiB);
  });
}

TEST(ArenaLimits, AModelOfEfaTakes95GiBOfBasePagesButNot96) {
  if (pages(1) != 4096) GTEST_SKIP() << "the figures are for 4 KiB pages";
  const OwnedDevice efa = open_named("model:efa");
  const Cache cache{efa.get()};
  const MadeArena refused{cache.get(), {.size = 96 * kGiB, .pages = RDMAPIN_PAGES_4K}};
  EXPECT_TRUE(failed_with(refused.code(), -ENOMEM, "device-page-entries"));
  EXPECT_EQ(
      MadeArena(cache.get(), {.size = 96 * kGiB, .pages = RDMAPIN_PAGES_2M}).info().page_entries,
      96U * 512);
  EXPECT_GE(MadeArena(cache.get(), {.size = 200 * kGiB, .min_size = 1, .pages = RDMAPIN_PAGES_4K})
                .info()
                .size,
            95 * kGiB);

  const MadeArena arena{cache.get(), {.size = 95 * kGiB, .pages = RDMAPIN_PAGES_4K}};
  EXPECT_TRUE(arena.info().model != 0 && arena.info().assumed != 0);
  EXPECT_EQ(present_pages(arena.memory().first(kGiB)), 0U);
  must(rdmapin_arena_detach(arena.get()));
  const FakeDevice real;
  EXPECT_EQ(rdmapin_arena_attach(arena.get(), Cache{real.get()}.get()), -EINVAL);
}

TEST_F(Arenas, RefuseNonsenseBeforeAnyWork) {
  const Mapping mapping{pages(1)};
  const std::pair<rdmapin_arena_options, const char*> cases[] = {
      {{.size = 0}, "invalid-argument"},
      {{.size = UINT64_MAX}, "length-overflow"},
      {{.size = std::uint64_t{1} << 50}, "out-of-memory"},
      {{.size = std::uint64_t{1} << 50, .pages = RDMAPIN_PAGES_2M}, "hugepage-pool-short"},
      {{.size = 1, .min_size = 2}, "invalid-argument"},
      {{.size = 1, .rights = RDMAPIN_EXACT}, "invalid-argument"},
      {{.size = 1, .pages = 5}, "invalid-argument"},
      {{.size = 1, .numa = 4}, "invalid-argument"},
      {{.size = 1, .numa = RDMAPIN_NUMA_NODE, .node = 5000}, "invalid-argument"},
      {{.size = 1, .threads = UINT32_MAX}, "invalid-argument"},
      {{.size = 1, .flags = 2}, "invalid-argument"},
      {{.size = 1, .mount = "/"}, "invalid-argument"},
      {{.size = 1, .memory = mapping.data(), .pages = RDMAPIN_PAGES_2M}, "invalid-argument"},
      {{.size = std::uint64_t{1} << 50, .memory = mapping.data()}, "unmapped-memory"}};
  for (auto [options, cause] : cases) {
    options.progress = must_not_start;
    EXPECT_LT(MadeArena(cache.get(), options).code(), 0);
    EXPECT_STREQ(rdmapin_last_error()->cause, cause) << last_error_text();
  }
}

TEST_F(Arenas, ReportProgressOnTheCallersThreadAndCanBeCancelledAtAnyPoint) {
  struct Watch {
    int calls_left = 0;
    std::uint64_t done[2] = {};
    std::thread::id caller = std::this_thread::get_id();
  };
  const auto progress = [](void* user, std::uint32_t step, std::uint64_t done, std::uint64_t) {
    Watch& watch = *static_cast<Watch*>(user);
    EXPECT_EQ(std::this_thread::get_id(), watch.caller);
    EXPECT_GE(done, std::exchange(watch.done[step], done));
    return watch.calls_left-- == 0 ? 1 : 0;
  };
  for (int calls = 0;; ++calls) {
    Watch watch{calls};
    const MadeArena arena{cache.get(),
                          {.size = 48 * kMiB, .threads = 2, .progress = progress, .user = &watch}};
    if (arena.code() == 0) {
      EXPECT_GE(calls, 4);
      EXPECT_EQ(arena.info().threads, 2U);
      EXPECT_EQ(watch.done[0] + watch.done[1], 96 * kMiB);
      break;
    }
    ASSERT_TRUE(failed_with(arena.code(), -ECANCELED, "cancelled"));
    EXPECT_EQ(device.live(), 0U);
  }
}

TEST(ArenaSandbox, ARefusedMbindIsFatalOnlyForANamedNode) {
  run_in_child({.refused_calls = {SYS_mbind, SYS_move_pages, SYS_get_mempolicy}}, [] {
    const MadeArena arena{nullptr, {.size = kMiB, .numa = RDMAPIN_NUMA_INTERLEAVE}};
    EXPECT_EQ(arena.info().numa, RDMAPIN_NUMA_ANY);
    EXPECT_TRUE(mentions(arena.info().numa_note, "EPERM"));
    EXPECT_EQ(arena.info().node_count, 0U);
    EXPECT_EQ(MadeArena(nullptr, {.size = kMiB, .numa = RDMAPIN_NUMA_NODE}).code(), -EPERM);
  });
}

TEST(ArenaSandbox, ItIsFaultedInWithoutThreadsOrMadvise) {
  std::thread{[] {
    const int calls[] = {SYS_madvise, SYS_clone, SYS_clone3};
    ASSERT_TRUE(refuse_system_calls(calls));
    const MadeArena arena{nullptr, {.size = 20 * kMiB, .pages = RDMAPIN_PAGES_4K, .threads = 2}};
    EXPECT_EQ(arena.info().threads, 1U);
    EXPECT_EQ(present_pages(arena.memory()), 20 * kMiB / pages(1));
  }}.join();
}

TEST(ArenaHeader, OwnsAnArena) {
  auto device = v1::Device::open("model:efa");
  auto cache = v1::Cache::create(*device);
  auto arena = v1::Arena::create(*cache, {.size = kMiB});
  ASSERT_TRUE(arena) << arena.error().message;
  EXPECT_EQ(arena->segment(7)->addr, &arena->bytes()[7]);
  EXPECT_EQ(cache->close().code(), -EBUSY);
  EXPECT_TRUE(arena->close());
  EXPECT_TRUE(arena->bytes().empty());
  EXPECT_TRUE(cache->close());
  EXPECT_EQ(v1::Arena::create(*cache, {.size = kMiB}).code(), -EINVAL);
}

TEST(Neighbours, ArenasThatShareAPageDetachOneByOne) {
  FakeDevice device;
  const Cache cache{device.get()};
  const Mapping memory{pages(4)};
  const std::size_t size = pages(1) + 100;
  std::array<rdmapin_arena*, 2> arenas{};
  for (std::size_t index = 0; index < arenas.size(); ++index) {
    const rdmapin_arena_options options{
        .struct_size = sizeof options, .size = size, .memory = memory.data() + index * size};
    must(rdmapin_arena_create(cache.get(), &options, &arenas.at(index)));
  }
  EXPECT_TRUE(succeeded(rdmapin_arena_destroy(arenas[0])));
  EXPECT_EQ(device.live(), 1U);
  EXPECT_TRUE(cache.holds(memory.bytes(size, size)));
  EXPECT_TRUE(succeeded(rdmapin_arena_destroy(arenas[1])));
  EXPECT_EQ(device.live(), 0U);
}

}  // namespace
}  // namespace rdmapin::test
