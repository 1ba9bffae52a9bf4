#pragma once

#include <rdmapin/rdmapin.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "base/range.hpp"
#include "base/rights.hpp"
#include "base/units.hpp"

namespace rdmapin::core {

// Whose counter RLIMIT_MEMLOCK is compared with.
enum class MemlockCharge : std::uint8_t { none, process, user, unknown };

struct DeviceTraits {
  std::string name;
  std::uint64_t max_region_bytes = kUnlimited;
  std::uint64_t max_regions = kUnlimited;
  std::uint64_t max_page_entries = kUnlimited;
  Rights rights = Rights::all();
  MemlockCharge charge = MemlockCharge::unknown;
  bool thread_safe = true;
  bool always_pins_for_write = false;
  // Its kernel objects are shared with a forked child, which must leave them alone.
  bool bound_to_process = true;
  // How long after a deregistration the kernel may still charge for it.
  std::chrono::milliseconds unpin_delay{0};
};

// Something that pins memory and gives keys for it. Calls return 0 or a negative errno.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const DeviceTraits& traits() const { return traits_; }
  bool inherited() const;

  // -ENOSPC when every region that the device has is taken.
  int register_region(Range range, Rights rights, rdmapin_keys& keys);
  int deregister_region(const rdmapin_keys& keys);

  // Over all the caches that use it.
  std::uint64_t regions() const { return regions_; }
  // Whether a recent deregistration may not have been credited yet.
  bool still_unpinning() const;

  void add_user() { ++users_; }
  void remove_user() { --users_; }
  std::uint64_t users() const { return users_; }

 protected:
  explicit Device(DeviceTraits traits);

 private:
  using Clock = std::chrono::steady_clock;

  virtual int pin(Range range, Rights rights, rdmapin_keys& keys) = 0;
  virtual int unpin(const rdmapin_keys& keys) = 0;

  const DeviceTraits traits_;
  const std::uint64_t generation_;
  std::atomic<std::uint64_t> regions_{0};
  std::atomic<std::uint64_t> users_{0};
  std::atomic<Clock::time_point> unpinned_by_{};
};

using DevicePtr = std::unique_ptr<Device>;

}  // namespace rdmapin::core
