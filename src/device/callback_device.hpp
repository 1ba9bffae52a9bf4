#pragma once

#include "base/error.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

Result<DevicePtr> make_callback_device(const rdmapin_device_ops& ops, void* user);

}  // namespace rdmapin::core
