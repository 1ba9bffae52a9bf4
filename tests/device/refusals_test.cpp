#include <sstream>

#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

std::string address_of(Memory memory) {
  std::ostringstream text;
  text << static_cast<void*>(memory.data());
  return text.str();
}

class Refusals : public RealDeviceTest {
 protected:
  Mapping buffer{pages(4)};
};
RUN_ON_REAL_DEVICES(Refusals);

TEST_P(Refusals, AHoleIsNamedByItsAddressInEveryMode) {
  unmap(buffer.page(2));
  for (const char* settings : {"watch=strict", "watch=fast", "watch=manual", "watch=off"}) {
    const Cache cache{device(), settings};

    EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -EFAULT, "unmapped-memory")) << settings;

    EXPECT_TRUE(mentions(rdmapin_last_error()->message, address_of(buffer.page(2))));
    EXPECT_EQ(cache.stats().regions, 0U);
  }
}

TEST_P(Refusals, InaccessibleMemoryIsNamed) {
  protect(buffer.page(3), PROT_NONE);
  const Cache cache{device()};

  EXPECT_TRUE(
      failed_with(cache.try_use(buffer.all(), RDMAPIN_LOCAL_WRITE), -EFAULT, "unmapped-memory"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, address_of(buffer.page(3))));
  EXPECT_EQ(cache.stats().regions, 0U);
}

TEST_P(Refusals, ReadOnlyMemoryCannotBeWrittenAloneOrBesideCachedWritableMemory) {
  protect(buffer.page(2, 2), PROT_READ);
  const Cache cache{device()};
  const Lease writable = cache.acquire(buffer.page(0, 2), kRemoteReadWrite);

  for (const Memory memory : {buffer.page(2, 2), buffer.all()}) {
    EXPECT_TRUE(
        failed_with(cache.try_use(memory, RDMAPIN_REMOTE_WRITE), -EFAULT, "read-only-memory"));
    EXPECT_TRUE(mentions(rdmapin_last_error()->message, address_of(buffer.page(2))));
  }
  EXPECT_TRUE(peer().writes(writable, buffer.page(0, 2)));
  EXPECT_EQ(cache.stats().regions, 1U);
}

TEST_P(Refusals, ReadOnlyMemoryCanBeReadWhereTheDeviceAllows) {
  fill(buffer.all(), 1);
  protect(buffer.page(2, 2), PROT_READ);
  for (const char* settings : {"eager_access=none", "eager_access=all"}) {
    const Cache cache{device(), settings};
    cache.use(buffer.page(0, 2), kRemoteReadWrite);

    for (const Memory memory : {buffer.page(2, 2), buffer.all()}) {
      if (on_verbs()) {
        EXPECT_TRUE(peer().reads(cache.acquire(memory, RDMAPIN_REMOTE_READ), memory));
      } else {
        // io_uring always pins for writing.
        EXPECT_TRUE(
            failed_with(cache.try_use(memory, RDMAPIN_REMOTE_READ), -EFAULT, "read-only-memory"));
      }
    }
  }
}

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
