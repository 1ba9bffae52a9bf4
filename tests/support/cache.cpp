#include "support/cache.hpp"

#include <gtest/gtest.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "support/outcome.hpp"

namespace rdmapin::test {

void CloseDevice::operator()(rdmapin_device* device) const {
  EXPECT_TRUE(succeeded(rdmapin_device_close(device)));
}

rdmapin_device_info query(const rdmapin_device* device) {
  rdmapin_device_info info{.struct_size = sizeof info};
  must(rdmapin_device_query(device, &info));
  return info;
}

bool is_empty(const rdmapin_lease& lease) {
  const rdmapin_lease empty{};
  return std::memcmp(&lease, &empty, sizeof lease) == 0;
}

Lease::Lease(Lease&& other) noexcept : lease_(std::exchange(other.lease_, {})) {}

void Lease::release() {
  if (is_empty(lease_)) return;
  EXPECT_TRUE(succeeded(rdmapin_release(&lease_)));
}

std::vector<rdmapin_segment> Lease::segments(std::size_t device) const {
  std::vector<rdmapin_segment> found;
  rdmapin_segment segment{};
  for (std::uint64_t offset = 0;
       rdmapin_lease_segment(&lease_, device, offset, &segment) == 0 && segment.length != 0;
       offset += segment.length) {
    found.push_back(segment);
  }
  return found;
}

Cache::Cache(std::initializer_list<rdmapin_device*> devices, const char* settings) {
  must(rdmapin_cache_create(devices.begin(), devices.size(), settings, &cache_));
}

Cache::~Cache() { EXPECT_TRUE(succeeded(rdmapin_cache_destroy(cache_))); }

rdmapin_stats Cache::stats() const {
  rdmapin_stats stats{.struct_size = sizeof stats};
  must(rdmapin_cache_stats(cache_, &stats));
  return stats;
}

Lease Cache::acquire(Memory memory, std::uint32_t flags) const {
  rdmapin_lease lease{};
  must(rdmapin_acquire(cache_, memory.data(), memory.size(), flags, &lease));
  return Lease{lease};
}

std::uint64_t Cache::use(Memory memory, std::uint32_t flags) const {
  return acquire(memory, flags).key();
}

int Cache::try_use(Memory memory, std::uint32_t flags) const {
  return try_use(memory.data(), memory.size(), flags);
}

int Cache::try_use(const void* addr, std::size_t length, std::uint32_t flags) const {
  rdmapin_lease lease;
  std::memset(&lease, 0xa5, sizeof lease);
  const int result = rdmapin_acquire(cache_, addr, length, flags, &lease);
  if (result == 0) {
    must(rdmapin_release(&lease));
  } else {
    EXPECT_TRUE(is_empty(lease)) << "after " << last_error_text();
  }
  return result;
}

bool Cache::holds(Memory memory, std::uint32_t flags) const {
  const int result = try_use(memory, flags | RDMAPIN_CACHED_ONLY);
  if (result != -ENOENT) must(result);
  return result == 0;
}

int Cache::invalidate(Memory memory) const {
  return rdmapin_invalidate(cache_, memory.data(), memory.size());
}

int Cache::revoke(Memory memory) const {
  return rdmapin_revoke(cache_, memory.data(), memory.size());
}

int Cache::declare_stable(Memory memory) const {
  return rdmapin_declare_stable(cache_, memory.data(), memory.size());
}

int Cache::retract_stable(Memory memory) const {
  return rdmapin_retract_stable(cache_, memory.data(), memory.size());
}

}  // namespace rdmapin::test
