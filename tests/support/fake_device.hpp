#pragma once

#include <rdmapin/rdmapin.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "support/cache.hpp"
#include "support/mapping.hpp"

namespace rdmapin::test {

struct Region {
  Memory memory;
  std::uint32_t rights;
  std::uint64_t key;  // the rkey, never reused by any FakeDevice; the lkey is its complement
  bool live;
  std::thread::id registered_by, deregistered_by;

  bool is(Memory other) const {
    return memory.data() == other.data() && memory.size() == other.size();
  }
};

struct FakeLimits {
  // Told to the cache, and enforced. 0: no limit.
  std::uint64_t max_region_bytes = 0;
  std::uint64_t max_regions = 0;
  // Enforced without being told, as when other programs use the same card.
  std::uint64_t free_keys = 0;
  // Peers address a region from 0, not by its virtual address.
  bool addresses_by_offset = false;
};

// A callback device that pins nothing and records every call. It fails the test if a key is
// deregistered twice, or is still registered at the end. Thread-safe.
class FakeDevice {
 public:
  // Runs first in a device call, with no lock held. It may block, or return a negative errno to
  // make the call fail.
  using Hook = std::function<int(const Region&)>;

  explicit FakeDevice(FakeLimits limits = {});
  ~FakeDevice();
  FakeDevice(const FakeDevice&) = delete;
  FakeDevice& operator=(const FakeDevice&) = delete;

  rdmapin_device* get() const { return device_.get(); }

  void before_register(Hook hook);
  void before_deregister(Hook hook);
  // Makes every registration fail; 0 ends that.
  void refuse_with(int code);

  // Every registration that succeeded, in order.
  std::vector<Region> history() const;
  Region region(std::uint64_t key) const;
  std::size_t attempts() const;
  std::size_t registrations() const;
  std::size_t live() const;
  bool accepts(std::uint64_t key) const { return region(key).live; }
  // Whether any key, now or earlier, gave one of the rights over any of these bytes.
  bool ever_granted(Memory memory, std::uint32_t rights) const;

 private:
  int add(Memory memory, std::uint32_t rights, rdmapin_keys& out);
  int remove(const rdmapin_keys& keys);
  int run(const Hook& hook, const Region& region) const;
  std::size_t index_of(std::uint64_t key) const;

  const FakeLimits limits_;
  const std::uint64_t first_key_;
  mutable std::mutex mutex_;
  std::vector<Region> regions_;
  std::size_t attempts_ = 0;
  std::size_t live_ = 0;
  Hook before_register_, before_deregister_;
  OwnedDevice device_;
};

}  // namespace rdmapin::test
