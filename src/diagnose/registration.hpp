// Requests that are refused before any device is asked.
#pragma once

#include <cstdint>

#include "base/error.hpp"
#include "device/device.hpp"

namespace rdmapin::core {

Error region_too_large(const DeviceTraits& device, std::uint64_t length);
Error unsupported_access(const DeviceTraits& device, Rights wanted);

}  // namespace rdmapin::core
