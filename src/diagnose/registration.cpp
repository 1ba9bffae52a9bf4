#include "diagnose/registration.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"

namespace rdmapin::core {

Error region_too_large(const DeviceTraits& device, std::uint64_t length) {
  return {-E2BIG, Cause::region_too_large,
          fmt::format("{} ({} bytes) does not fit under one key: the largest region on {} is {}",
                      format_size(length), length, printable(device.name),
                      format_size(device.max_region_bytes)),
          fmt::format("pass RDMAPIN_SPLIT and walk the {} keys with rdmapin_lease_segment",
                      divide_up(length, device.max_region_bytes))};
}

Error unsupported_access(const DeviceTraits& device, Rights wanted) {
  return {-EOPNOTSUPP, Cause::unsupported_access,
          fmt::format("{} cannot grant {}", printable(device.name),
                      format_rights(wanted.access() & ~device.rights.access())),
          fmt::format("ask for no more than {}", format_rights(device.rights.access()))};
}

}  // namespace rdmapin::core
