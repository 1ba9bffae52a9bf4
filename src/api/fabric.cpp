#include <fmt/core.h>
#include <rdmapin/fabric.h>

#include "api/handles.hpp"
#include "base/text.hpp"
#include "device/fabric_device.hpp"
#include "device/model_device.hpp"

using namespace rdmapin::core;

namespace {

template <class Body>
int with_facts(const rdmapin_device* handle, Body body) {
  return guarded([&] {
    if (handle == nullptr) return fail_null("device");
    if (const auto error = fabric_left_out()) return fail(*error);
    const Device& device = *unwrap(handle);
    if (const FabricFacts* facts = fabric_facts_of(carrier_of(device))) return body(*facts);
    return fail(invalid_argument(
        fmt::format("{} is not a device on libfabric", printable(device.traits().name)),
        device.traits().model ? "open the model with over=fabric"
                              : "open the device as \"fabric\""));
  });
}

}  // namespace

int rdmapin_device_from_domain(fid_domain* domain, fi_info* info,
                               const rdmapin_domain_options* options, rdmapin_device** out) {
  return guarded([&] {
    if (out == nullptr) return fail_null("out");
    *out = nullptr;
    if (domain == nullptr || info == nullptr) return fail_null(info == nullptr ? "info" : "domain");
    if (options != nullptr && options->struct_size < sizeof *options) return fail_struct_size();
    auto device = borrow_fabric_domain(*domain, *info,
                                       options != nullptr ? *options : rdmapin_domain_options{});
    if (!device) return fail(device.error());
    *out = reinterpret_cast<rdmapin_device*>(device->release());
    return 0;
  });
}

int rdmapin_device_fabric(const rdmapin_device* device, rdmapin_fabric_objects* out) {
  return with_facts(device, [&](const FabricFacts& facts) { return copy_out(facts.objects, out); });
}

int rdmapin_device_provider_cache(const rdmapin_device* device, const char** off_switch) {
  return with_facts(device, [&](const FabricFacts& facts) {
    if (off_switch == nullptr) return fail_null("off_switch");
    *off_switch = facts.cache_off_switch;
    return 0;
  });
}
