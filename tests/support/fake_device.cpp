#include "support/fake_device.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "support/outcome.hpp"

namespace rdmapin::test {
namespace {

// Above 32 bits, so that a truncated key shows.
std::uint64_t next_key_range() {
  static std::atomic<std::uint64_t> devices = 0;
  return ++devices << 32;
}

bool exceeds(std::uint64_t value, std::uint64_t limit) { return limit != 0 && value > limit; }

bool overlap(Memory left, Memory right) {
  return left.data() < right.data() + right.size() && right.data() < left.data() + left.size();
}

}  // namespace

FakeDevice::FakeDevice(FakeLimits limits) : limits_(limits), first_key_(next_key_range()) {
  const rdmapin_device_ops ops{
      .struct_size = sizeof ops,
      .reg =
          [](void* user, void* addr, size_t length, uint32_t rights, rdmapin_keys* out) {
            const Memory memory{static_cast<std::byte*>(addr), length};
            return static_cast<FakeDevice*>(user)->add(memory, rights, *out);
          },
      .dereg =
          [](void* user, const rdmapin_keys* keys) {
            return static_cast<FakeDevice*>(user)->remove(*keys);
          },
      .max_region_bytes = limits.max_region_bytes,
      .max_regions = limits.max_regions,
  };
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_ops(&ops, this, &device));
  device_.reset(device);
}

FakeDevice::~FakeDevice() { EXPECT_EQ(live(), 0U) << "registrations were left behind"; }

void FakeDevice::before_register(Hook hook) {
  const std::lock_guard lock{mutex_};
  before_register_ = std::move(hook);
}

void FakeDevice::before_deregister(Hook hook) {
  const std::lock_guard lock{mutex_};
  before_deregister_ = std::move(hook);
}

void FakeDevice::refuse_with(int code) {
  before_register([code](const Region&) { return code; });
}

std::vector<Region> FakeDevice::history() const {
  const std::lock_guard lock{mutex_};
  return regions_;
}

Region FakeDevice::region(std::uint64_t key) const {
  const std::lock_guard lock{mutex_};
  return regions_.at(index_of(key));
}

std::size_t FakeDevice::attempts() const {
  const std::lock_guard lock{mutex_};
  return attempts_;
}

std::size_t FakeDevice::registrations() const {
  const std::lock_guard lock{mutex_};
  return regions_.size();
}

std::size_t FakeDevice::live() const {
  const std::lock_guard lock{mutex_};
  return live_;
}

bool FakeDevice::ever_granted(Memory memory, std::uint32_t rights) const {
  return std::ranges::any_of(history(), [&](const Region& region) {
    return (region.rights & rights) != 0 && overlap(region.memory, memory);
  });
}

int FakeDevice::add(Memory memory, std::uint32_t rights, rdmapin_keys& out) {
  EXPECT_EQ(out.remote_base, reinterpret_cast<std::uintptr_t>(memory.data()));
  Region region{.memory = memory, .rights = rights, .registered_by = std::this_thread::get_id()};
  const int refusal = run(before_register_, region);

  const std::lock_guard lock{mutex_};
  ++attempts_;
  if (refusal != 0) return refusal;
  if (exceeds(memory.size(), limits_.max_region_bytes)) return -EINVAL;
  if (exceeds(live_ + 1, limits_.max_regions) || exceeds(live_ + 1, limits_.free_keys)) {
    return -ENOSPC;
  }
  region.key = first_key_ + regions_.size();
  region.live = true;
  regions_.push_back(region);
  ++live_;
  out.rkey = region.key;
  out.lkey = ~region.key;
  out.handle = this;
  out.desc = memory.data();
  if (limits_.addresses_by_offset) out.remote_base = 0;
  return 0;
}

int FakeDevice::remove(const rdmapin_keys& keys) {
  if (keys.handle != this || keys.lkey != ~keys.rkey) {
    ADD_FAILURE() << "asked to deregister keys that this device never gave: " << keys.rkey;
    return 0;
  }
  if (const int refusal = run(before_deregister_, region(keys.rkey)); refusal != 0) return refusal;

  const std::lock_guard lock{mutex_};
  Region& region = regions_[index_of(keys.rkey)];
  EXPECT_TRUE(region.live) << "key " << region.key << " was deregistered twice";
  if (std::exchange(region.live, false)) --live_;
  region.deregistered_by = std::this_thread::get_id();
  return 0;
}

int FakeDevice::run(const Hook& hook, const Region& region) const {
  std::unique_lock lock{mutex_};
  const Hook copy = hook;
  lock.unlock();
  return copy ? copy(region) : 0;
}

std::size_t FakeDevice::index_of(std::uint64_t key) const { return key - first_key_; }

}  // namespace rdmapin::test
