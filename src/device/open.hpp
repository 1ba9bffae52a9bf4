#pragma once

#include <string_view>

#include "base/error.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

// "auto", "io_uring", "verbs", "verbs:NAME" or "model:CARD,PARAMETER=VALUE".
Result<DevicePtr> open_device(std::string_view name);

}  // namespace rdmapin::core
