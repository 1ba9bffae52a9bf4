#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "device/device.hpp"
#include "os/mappings.hpp"
#include "os/memlock.hpp"

namespace rdmapin::core {

// What is known about a registration that a device refused.
struct FailedRegistration {
  int code = 0;
  Range range;
  Rights rights;
  DeviceTraits device;
  std::uint64_t regions_in_use = 0;
  // What the same call needs besides this region.
  std::uint64_t other_regions = 0;
  std::uint64_t other_bytes = 0;
  Memlock memlock;
  std::optional<std::vector<Mapping>> mappings;  // those in the range; empty if unreadable
  std::uint64_t page_size = 0;
  std::uint64_t page_entries_in_use = 0;
  std::uint64_t page_entries_needed = 0;  // by the whole call
};

Error explain(const FailedRegistration& failure);

Error region_too_large(const DeviceTraits& device, std::uint64_t length);
Error unsupported_access(const DeviceTraits& device, Rights wanted);

}  // namespace rdmapin::core
