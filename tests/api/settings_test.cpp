#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

class Settings : public testing::Test {
 protected:
  testing::AssertionResult refused(const char* settings) const {
    rdmapin_device* const only = device.get();
    rdmapin_cache* cache = nullptr;
    return failed_with(rdmapin_cache_create(&only, 1, settings, &cache), -EINVAL,
                       "invalid-argument");
  }

  FakeDevice device;
};

TEST_F(Settings, TheStringOverridesTheEnvironmentSettingBySetting) {
  const ScopedVariable regions{"RDMAPIN_MAX_REGIONS", "5"};
  const ScopedVariable bytes{"RDMAPIN_MAX_BYTES", "1.5 MiB"};

  const rdmapin_stats stats = Cache{device.get(), "max_regions=9"}.stats();

  EXPECT_EQ(stats.max_regions, 9U);
  EXPECT_EQ(stats.max_bytes, 1536U << 10);
}

TEST_F(Settings, OnlyTheStringMayAskForManualWatching) {
  const ScopedVariable watch{"RDMAPIN_WATCH", "manual"};

  EXPECT_TRUE(refused(nullptr));
  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "RDMAPIN_WATCH"));
  EXPECT_STREQ(Cache(device.get(), "watch=manual").stats().watch, "manual");
}

TEST_F(Settings, AnUnknownOneNamesTheNearest) {
  EXPECT_TRUE(refused("watch=fast,max_region=4"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "'max_region'"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "max_regions"));
}

TEST_F(Settings, ABadValueIsShownAsTextWithTheValuesAllowed) {
  EXPECT_TRUE(refused("watch={}\x1b[2J"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "{}\\x1b[2J"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "strict, hooks, fast, manual or off"));
}

}  // namespace
}  // namespace rdmapin::test
