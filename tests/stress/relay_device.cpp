#include "stress/relay_device.hpp"

#include <memory>
#include <utility>

#include "support/outcome.hpp"

namespace rdmapin::test {

RelayDevice::RelayDevice(rdmapin_device* real, Behaviour behaviour)
    : behaviour_(std::move(behaviour)), real_(real, "watch=off,device_calls=caller") {
  const rdmapin_device_ops ops{sizeof ops, add, remove, behaviour_.max_region_bytes, 0};
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_ops(&ops, this, &device));
  device_.reset(device);
}

int RelayDevice::add(void* self, void* addr, std::size_t length, std::uint32_t rights,
                     rdmapin_keys* out) {
  const auto& relay = *static_cast<RelayDevice*>(self);
  if (relay.behaviour_.on_register) relay.behaviour_.on_register();
  auto lease = std::make_unique<rdmapin_lease>();
  const int result =
      rdmapin_acquire(relay.real_.get(), addr, length, rights | RDMAPIN_EXACT, lease.get());
  if (result != 0) return result;
  *out = lease->first.keys;
  out->desc = lease.release();
  return 0;
}

int RelayDevice::remove(void* self, const rdmapin_keys* keys) {
  const auto& relay = *static_cast<RelayDevice*>(self);
  if (relay.behaviour_.on_deregister) relay.behaviour_.on_deregister();
  const std::unique_ptr<rdmapin_lease> lease{static_cast<rdmapin_lease*>(keys->desc)};
  return rdmapin_release(lease.get());
}

}  // namespace rdmapin::test
