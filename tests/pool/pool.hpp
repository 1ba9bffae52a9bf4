#pragma once

#include <rdmapin/pool.h>

#include <cerrno>
#include <vector>

#include "support/fixtures.hpp"

namespace rdmapin::test {

inline Memory memory_of(const rdmapin_segment& segment) {
  return {static_cast<std::byte*>(segment.addr), segment.length};
}

// An unexpected failure throws, and a failed teardown fails the test.
class TestPool {
 public:
  TestPool(const Cache& cache, rdmapin_pool_options options) {
    options.struct_size = sizeof options;
    must(rdmapin_pool_create(cache.get(), &options, &pool_));
  }
  ~TestPool() { EXPECT_TRUE(succeeded(rdmapin_pool_destroy(pool_))); }
  TestPool(const TestPool&) = delete;
  TestPool& operator=(const TestPool&) = delete;

  rdmapin_pool* get() const { return pool_; }

  rdmapin_segment take(std::uint32_t flags = 0) const {
    rdmapin_segment buffer;
    must(rdmapin_pool_get(pool_, flags, &buffer));
    return buffer;
  }
  // Until the pool is empty.
  std::vector<rdmapin_segment> take_all(std::uint32_t flags = 0) const {
    std::vector<rdmapin_segment> buffers;
    rdmapin_segment buffer;
    int code = 0;
    while ((code = rdmapin_pool_get(pool_, flags, &buffer)) == 0) buffers.push_back(buffer);
    EXPECT_TRUE(failed_with(code, -EAGAIN, "pool-empty"));
    EXPECT_EQ(buffer.addr, nullptr);
    return buffers;
  }
  void put(const rdmapin_segment& buffer) const { must(rdmapin_pool_put(pool_, buffer.addr)); }
  void put_all(const std::vector<rdmapin_segment>& buffers) const {
    for (const rdmapin_segment& buffer : buffers) put(buffer);
  }
  rdmapin_segment segment(const void* addr, std::size_t device = 0) const {
    rdmapin_segment found;
    must(rdmapin_pool_segment(pool_, addr, device, &found));
    return found;
  }
  rdmapin_pool_stats stats() const {
    rdmapin_pool_stats stats{.struct_size = sizeof stats};
    must(rdmapin_pool_query(pool_, &stats));
    return stats;
  }

 private:
  rdmapin_pool* pool_ = nullptr;
};

class PoolTest : public testing::Test {
 protected:
  FakeDevice device;
  Cache cache{device.get()};
};

}  // namespace rdmapin::test
