#pragma once

#include <rdmapin/fabric.h>

#include <string_view>

#include "base/error.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

struct FabricFacts {
  rdmapin_fabric_objects objects{};
  const char* cache_off_switch = nullptr;  // null unless the provider's own cache is on
  bool efa = false;
};

// Loads libfabric. With no name, takes a provider that drives a card, or else tcp.
Result<DevicePtr> open_fabric_device(std::string_view provider);

Result<DevicePtr> borrow_fabric_domain(fid_domain& domain, fi_info& info,
                                       const rdmapin_domain_options& options);

// Null for any other kind of device.
const FabricFacts* fabric_facts_of(const Device& device);

// Why this build has no libfabric devices, if it has none.
std::optional<Error> fabric_left_out();

}  // namespace rdmapin::core
