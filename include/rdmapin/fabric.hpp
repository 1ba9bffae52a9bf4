// libfabric devices for C++20, over fabric.h.
#ifndef RDMAPIN_FABRIC_HPP
#define RDMAPIN_FABRIC_HPP

#include <rdmapin/fabric.h>

#include <rdmapin/rdmapin.hpp>

namespace rdmapin {
inline namespace v1 {

using DomainOptions = rdmapin_domain_options;
using FabricObjects = rdmapin_fabric_objects;

// Sets options.struct_size itself.
inline Result<Device> device_from_domain(fid_domain* domain, fi_info* info,
                                         DomainOptions options = {}) {
  options.struct_size = sizeof options;
  struct Opening : Device {
    using Device::slot;
  };
  return Result<Device>::from_call([&](Device& out) {
    Opening device;
    const int code = rdmapin_device_from_domain(domain, info, &options, device.slot());
    out = std::move(device);
    return code;
  });
}

inline Result<FabricObjects> fabric_objects(const Device& device) {
  return Result<FabricObjects>::from_call([&](FabricObjects& out) {
    out.struct_size = sizeof out;
    return rdmapin_device_fabric(device.get(), &out);
  });
}

// The setting that turns the provider's own cache off, or null if it has none running.
inline Result<const char*> provider_cache(const Device& device) {
  return Result<const char*>::from_call(
      [&](const char*& out) { return rdmapin_device_provider_cache(device.get(), &out); });
}

}  // namespace v1
}  // namespace rdmapin

#endif
