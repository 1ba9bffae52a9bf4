#pragma once

#include "device/device.hpp"
#include "device/model_name.hpp"

namespace rdmapin::core {

// Adds a card's limits to those of `carrier`. With no carrier, it only keeps count.
DevicePtr make_model_device(const Model& model, DevicePtr carrier);

// What a model runs over, or else the device itself.
const Device& carrier_of(const Device& device);

}  // namespace rdmapin::core
