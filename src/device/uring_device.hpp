#pragma once

#include "base/error.hpp"
#include "device/device.hpp"

struct io_uring;

namespace rdmapin::core {

Result<DevicePtr> open_uring_device();
Result<DevicePtr> borrow_ring(io_uring& ring, std::uint32_t first_slot, std::uint32_t slot_count);

// Null for another kind of device.
io_uring* ring_of(const Device& device);

}  // namespace rdmapin::core
