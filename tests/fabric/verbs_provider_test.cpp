#include "support/child.hpp"
#include "support/fixtures.hpp"

namespace rdmapin::test {
namespace {

// Alone in its program, since libfabric reads its variables once.
TEST(VerbsProvider, PinsUntilDeregistrationOnceItsCacheIsOff) {
  if (!open_or_skip("verbs")) return;
  const ScopedVariable off{"FI_MR_CACHE_MAX_COUNT", "0"};
  rdmapin_device* opened = nullptr;
  if (rdmapin_device_open("fabric:verbs", &opened) != 0) GTEST_SKIP() << last_error_text();
  const OwnedDevice device{opened};
  const Mapping buffer{pages(8)};
  const Cache cache{device.get()};
  const std::uint64_t before = kernel_pinned_bytes();

  Lease lease = cache.acquire(buffer.all(), kRemoteReadWrite | RDMAPIN_EXACT);

  EXPECT_EQ(query(device.get()).pins, 1U);
  EXPECT_EQ(kernel_pinned_bytes(), before + buffer.size());
  lease.release();
  EXPECT_EQ(kernel_pinned_bytes(), before);
}

}  // namespace
}  // namespace rdmapin::test
