#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

TEST(IoUring, RefusesMoreThanAGibibyteUnderOneKey) {
  const OwnedDevice device = open_or_skip("io_uring");
  if (!device) return;
  const Mapping large{std::size_t{2} << 30, MAP_PRIVATE | MAP_NORESERVE};
  const Cache cache{device.get()};

  EXPECT_TRUE(failed_with(cache.try_use(large.all()), -E2BIG, "region-too-large"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "1 GiB"));
}

}  // namespace
}  // namespace rdmapin::test
