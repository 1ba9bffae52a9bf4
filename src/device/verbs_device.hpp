#pragma once

#include <string_view>

#include "base/error.hpp"
#include "device/device.hpp"

struct ibv_pd;

namespace rdmapin::core {

// With no name, the first device that has an active port.
Result<DevicePtr> open_verbs_device(std::string_view name);
Result<DevicePtr> borrow_protection_domain(ibv_pd& pd);

// Null for another kind of device.
ibv_pd* protection_domain_of(const Device& device);

}  // namespace rdmapin::core
