#include <cstring>
#include <list>
#include <numeric>
#include <rdmapin/pool.hpp>

#include "support/fixtures.hpp"

namespace rdmapin::test {
namespace {

using namespace std::chrono_literals;

class CppPool : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!open_or_skip(GetParam())) return;
    device = *Device::open(GetParam().c_str());
    cache = *rdmapin::Cache::create(device);
    ASSERT_TRUE(cache);
  }
  void TearDown() override { EXPECT_TRUE(cache.close()) << "something is still registered"; }

  Device device;
  rdmapin::Cache cache;
};
RUN_ON_REAL_DEVICES(CppPool);

TEST_P(CppPool, ABufferGoesBackOnceHoweverItIsMoved) {
  Pool pool = *Pool::create(cache, {.buffer_size = 100, .buffers = 2});
  Buffer first = *pool.take();
  Buffer second = *pool.wait(std::chrono::hours::max());
  EXPECT_EQ(pool.take().error().cause, "pool-empty");
  EXPECT_EQ(pool.wait(-1s).code(), -ETIMEDOUT);
  EXPECT_EQ(pool.close().code(), -EBUSY);

  first = std::move(second);
  EXPECT_EQ(pool.stats()->out, 1U);
  EXPECT_EQ(first.on_device(0)->length, 100U);
  EXPECT_TRUE(pool.put(first.disown()));

  EXPECT_EQ(first.put().code(), -EINVAL);
  EXPECT_TRUE(pool.close());
}

TEST_P(CppPool, ADetachedPoolOutlivesItsCache) {
  rdmapin::Cache own = *rdmapin::Cache::create(device);
  Pool pool = *Pool::create(own, {.buffer_size = 100, .buffers = 2});
  EXPECT_EQ(own.close().code(), -EBUSY);
  EXPECT_TRUE(pool.detach());
  EXPECT_TRUE(own.close());
  EXPECT_EQ(pool.take().code(), -EINVAL);
  EXPECT_TRUE(pool.close());
}

TEST_P(CppPool, AVectorCanBeReadThroughItsKeysAtEverySize) {
  const auto mover = transfer::open_mover(device.get());
  MemoryResource resource{cache, kRemoteReadWrite};
  std::pmr::vector<int> numbers{&resource};
  for (const std::size_t count : {1U, 17U, 5000U, 65536U, 65537U, 200'000U}) {
    numbers.resize(count);
    std::iota(numbers.begin(), numbers.end(), static_cast<int>(count));
    const auto tail = std::as_bytes(std::span{numbers}.subspan(count / 2));
    std::vector<std::byte> seen(tail.size());

    ASSERT_EQ(mover->read(*resource.segment(tail.data()), seen), 0) << count;
    EXPECT_EQ(std::memcmp(seen.data(), tail.data(), tail.size()), 0) << count;
  }
  EXPECT_EQ(resource.segment(&numbers).error().cause, "invalid-argument");
}

TEST_P(CppPool, ManyNodesShareFewKeys) {
  MemoryResource resource{cache, 0};
  const std::pmr::list<int> nodes(8000, &resource);

  for (const int& node : nodes) ASSERT_TRUE(resource.segment(&node));
  EXPECT_LE(cache.stats()->regions, 4U);
}

TEST_P(CppPool, TheResourceHonoursAnyAlignment) {
  MemoryResource resource{cache, 0};
  for (const std::size_t alignment : {1U, 256U, 4096U, 1U << 18}) {
    for (const std::size_t bytes : {0U, 100U, 300'000U}) {
      void* const block = resource.allocate(bytes, alignment);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
      EXPECT_GE(resource.segment(block)->length, bytes);
      resource.deallocate(block, bytes, alignment);
    }
  }
}

TEST_P(CppPool, AnImpossibleAllocationThrowsWithARemedy) {
  MemoryResource resource{cache, 0};
  try {
    ADD_FAILURE() << resource.allocate(std::size_t{1} << 60);
  } catch (const AllocationError& failure) {
    EXPECT_FALSE(failure.error().remedy.empty());
  }
}

}  // namespace
}  // namespace rdmapin::test
