#pragma once

#include "base/error.hpp"
#include "base/settings.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

// Says which capability is missing.
Error odp_unsupported(const DeviceTraits& device, const Settings& settings, Rights wanted);

Error prefetch_failed(int code);

}  // namespace rdmapin::core
