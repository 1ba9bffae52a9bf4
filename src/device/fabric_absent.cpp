// Takes the place of the other fabric files in a build without libfabric's headers.
#include <cerrno>

#include "device/fabric_device.hpp"

namespace rdmapin::core {
namespace {

Error left_out() {
  return {-ENODEV, Cause::no_device, "this rdmapin was built without libfabric",
          "install libfabric's headers (libfabric-dev), and build rdmapin again with "
          "-DRDMAPIN_WITH_FABRIC=ON"};
}

}  // namespace

Result<DevicePtr> open_fabric_device(std::string_view /*provider*/) { return left_out(); }

Result<DevicePtr> borrow_fabric_domain(fid_domain& /*domain*/, fi_info& /*info*/,
                                       const rdmapin_domain_options& /*options*/) {
  return left_out();
}

const FabricFacts* fabric_facts_of(const Device& /*device*/) { return nullptr; }

std::optional<Error> fabric_left_out() { return left_out(); }

}  // namespace rdmapin::core
