#include "support/fixtures.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

// Shared memory, which a cache keeps for no other reason.
class StableRanges : public testing::Test {
 protected:
  FakeDevice device;
  Mapping shared{pages(8), MAP_SHARED};
};

TEST_F(StableRanges, AreKeptInEveryMode) {
  for (const char* settings : {"watch=strict", "watch=fast", "watch=manual", "watch=off"}) {
    const Cache cache{device.get(), settings};
    ASSERT_TRUE(succeeded(cache.declare_stable(shared.all())));

    const std::uint64_t key = cache.use(shared.page(2, 2));

    EXPECT_EQ(cache.use(shared.page(3)), key) << settings;
    EXPECT_TRUE(device.region(key).is(shared.page(2, 2)));
  }
}

TEST_F(StableRanges, ARequestThatReachesOutsideIsNotKept) {
  const Cache cache{device.get()};
  must(cache.declare_stable(shared.page(0, 4)));

  EXPECT_FALSE(device.accepts(cache.use(shared.bytes(0, pages(4) + 1))));
}

TEST_F(StableRanges, NeedNotBeWholePages) {
  const Cache cache{device.get()};
  const Memory range = shared.bytes(100, pages(2));
  must(cache.declare_stable(range));

  cache.use(range);

  EXPECT_TRUE(cache.holds(range));
}

TEST_F(StableRanges, MayTouchButNotOverlap) {
  const Cache cache{device.get()};
  must(cache.declare_stable(shared.page(2, 2)));

  EXPECT_EQ(cache.declare_stable(shared.page(3, 2)), -EEXIST);
  EXPECT_EQ(cache.declare_stable(shared.all()), -EEXIST);
  EXPECT_TRUE(succeeded(cache.declare_stable(shared.page(0, 2))));
  EXPECT_TRUE(succeeded(cache.declare_stable(shared.page(4, 2))));
}

TEST_F(StableRanges, RetractingTakesTheRangeAsDeclaredAndDropsItsEntries) {
  const Cache cache{device.get()};
  must(cache.declare_stable(shared.all()));
  const std::uint64_t key = cache.use(shared.page(1));
  EXPECT_EQ(cache.retract_stable(shared.page(0)), -ENOENT);
  EXPECT_TRUE(cache.holds(shared.page(1)));

  ASSERT_TRUE(succeeded(cache.retract_stable(shared.all())));

  EXPECT_FALSE(cache.holds(shared.page(1)));
  EXPECT_TRUE(eventually([&] { return !device.accepts(key); }));
  EXPECT_FALSE(device.accepts(cache.use(shared.page(1))));
  EXPECT_EQ(cache.retract_stable(shared.all()), -ENOENT);
}

TEST_F(StableRanges, StillObeyInvalidateAndTheLimits) {
  const Cache cache{device.get(), "max_regions=2"};
  must(cache.declare_stable(shared.all()));
  for (std::size_t page = 0; page < 8; ++page) cache.use(shared.page(page));

  EXPECT_TRUE(eventually([&] { return device.live() <= 2; }));
  must(cache.invalidate(shared.page(7)));
  EXPECT_FALSE(cache.holds(shared.page(7)));
}

}  // namespace
}  // namespace rdmapin::test
