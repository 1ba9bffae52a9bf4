#pragma once

#include <rdmapin/rdmapin.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <vector>

#include "support/mapping.hpp"

// Owners of the C interface's objects, for tests: an unexpected failure throws, and a failed
// teardown fails the test. Tests of failures call the C functions themselves.
namespace rdmapin::test {

struct CloseDevice {
  void operator()(rdmapin_device* device) const;
};
using OwnedDevice = std::unique_ptr<rdmapin_device, CloseDevice>;

rdmapin_device_info query(const rdmapin_device* device);

bool is_empty(const rdmapin_lease& lease);

class Lease {
 public:
  explicit Lease(const rdmapin_lease& lease) : lease_(lease) {}
  Lease(Lease&& other) noexcept;
  Lease& operator=(Lease&&) = delete;
  ~Lease() { release(); }

  void release();
  rdmapin_lease* get() { return &lease_; }
  const rdmapin_segment& first() const { return lease_.first; }
  std::uint64_t key() const { return lease_.first.keys.rkey; }
  // From the lease's first byte to its last.
  std::vector<rdmapin_segment> segments(std::size_t device = 0) const;

 private:
  rdmapin_lease lease_;
};

class Cache {
 public:
  explicit Cache(rdmapin_device* device, const char* settings = nullptr)
      : Cache({device}, settings) {}
  Cache(std::initializer_list<rdmapin_device*> devices, const char* settings);
  ~Cache();
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  rdmapin_cache* get() const { return cache_; }
  rdmapin_stats stats() const;

  Lease acquire(Memory memory, std::uint32_t flags = 0) const;
  // Acquires and releases; gives the key that the lease had.
  std::uint64_t use(Memory memory, std::uint32_t flags = 0) const;
  // The same, giving what rdmapin_acquire returned. A failure must leave the lease empty.
  int try_use(Memory memory, std::uint32_t flags = 0) const;
  int try_use(const void* addr, std::size_t length, std::uint32_t flags = 0) const;
  // Whether an acquire would hit. Asking counts as a use.
  bool holds(Memory memory, std::uint32_t flags = 0) const;

  int invalidate(Memory memory) const;
  int revoke(Memory memory) const;
  int declare_stable(Memory memory) const;
  int retract_stable(Memory memory) const;

 private:
  rdmapin_cache* cache_ = nullptr;
};

}  // namespace rdmapin::test
