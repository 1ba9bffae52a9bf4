#pragma once

#include <rdma/fi_domain.h>

#include "device/fabric_device.hpp"

namespace rdmapin::core {

// `owner` keeps the objects open, and is let go after the last region. Null if they are borrowed.
Result<DevicePtr> make_fabric_device(const rdmapin_fabric_objects& objects,
                                     const rdmapin_domain_options& options,
                                     std::shared_ptr<void> owner);

}  // namespace rdmapin::core
