#include "device/device.hpp"

#include <cerrno>

#include "os/process.hpp"

namespace rdmapin::core {

Device::Device(DeviceTraits traits)
    : traits_(std::move(traits)), generation_(process_generation()) {}

bool Device::inherited() const {
  return traits_.bound_to_process && generation_ != process_generation();
}

int Device::register_region(Range range, Rights rights, rdmapin_keys& keys) {
  std::uint64_t taken = regions_;
  do {
    if (taken >= traits_.max_regions) return -ENOSPC;
  } while (!regions_.compare_exchange_weak(taken, taken + 1));
  keys = {.remote_base = range.begin};
  const int result = pin(range, rights, keys);
  if (result != 0) --regions_;
  return result;
}

int Device::deregister_region(const rdmapin_keys& keys) {
  const int result = unpin(keys);
  if (result != 0) return result;
  --regions_;
  if (traits_.unpin_delay.count() != 0) unpinned_by_ = Clock::now() + traits_.unpin_delay;
  return 0;
}

bool Device::still_unpinning() const { return Clock::now() < unpinned_by_.load(); }

}  // namespace rdmapin::core
