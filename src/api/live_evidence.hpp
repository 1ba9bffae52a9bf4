#pragma once

#include "base/error.hpp"
#include "device/device.hpp"
#include "diagnose/evidence.hpp"

namespace rdmapin::core {

DeviceEvidence evidence_of(const Device& device);

// Adds what this process can see to a request that has an errno, an address and a length, and asks
// the engine. It reads only what bears on that errno. `device` may be null.
Error explain_here(Evidence evidence, const Device* device);

}  // namespace rdmapin::core
