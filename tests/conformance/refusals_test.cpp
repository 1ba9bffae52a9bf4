#include <sstream>

#include "conformance/kinds.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

std::string address_of(Memory memory) {
  std::ostringstream text;
  text << static_cast<void*>(memory.data());
  return text.str();
}

class Refusals : public KindTest {
 protected:
  Mapping buffer{pages(4)};
};
RUN_ON_EVERY_KIND(Refusals);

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
      if (kind().read_only_cause == nullptr) {
        EXPECT_TRUE(peer().reads(cache.acquire(memory, RDMAPIN_REMOTE_READ), memory));
      } else {
        // io_uring always pins for writing; behind callbacks, the library cannot know that.
        EXPECT_TRUE(failed_with(cache.try_use(memory, RDMAPIN_REMOTE_READ), -EFAULT,
                                kind().read_only_cause));
      }
    }
  }
}

}  // namespace
}  // namespace rdmapin::test
