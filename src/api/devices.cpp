#include <fmt/core.h>
#include <rdmapin/uring.h>
#include <rdmapin/verbs.h>

#include "api/handles.hpp"
#include "base/text.hpp"
#include "device/callback_device.hpp"
#include "device/model_device.hpp"
#include "device/open.hpp"
#include "device/uring_device.hpp"
#include "device/verbs_device.hpp"

using namespace rdmapin::core;

namespace {

template <class Open>
int hand_out(const void* source, const char* source_name, rdmapin_device** out, Open open) {
  return guarded([&] {
    if (out == nullptr) return fail_null("out");
    *out = nullptr;
    if (source == nullptr) return fail_null(source_name);
    Result<DevicePtr> device = open();
    if (!device) return fail(device.error());
    *out = reinterpret_cast<rdmapin_device*>(device->release());
    return 0;
  });
}

template <class Native>
int native_of(const rdmapin_device* device, Native* (*find)(const Device&), const char* kind,
              Native** out) {
  return guarded([&] {
    if (device == nullptr || out == nullptr) return fail_null(out == nullptr ? "out" : "device");
    *out = find(carrier_of(*unwrap(device)));
    if (*out != nullptr) return 0;
    return fail(invalid_argument(
        fmt::format("{} is not a device on {}", printable(unwrap(device)->traits().name), kind),
        unwrap(device)->traits().model ? fmt::format("open the model with over={}", kind)
                                       : fmt::format("open the device as \"{}\"", kind)));
  });
}

}  // namespace

int rdmapin_device_open(const char* name, rdmapin_device** out) {
  if (name == nullptr) name = "auto";
  return hand_out(name, "name", out, [&] { return open_device(name); });
}

int rdmapin_device_from_ops(const rdmapin_device_ops* ops, void* user, rdmapin_device** out) {
  return hand_out(ops, "ops", out, [&] { return make_callback_device(*ops, user); });
}

int rdmapin_device_from_pd(ibv_pd* pd, rdmapin_device** out) {
  return hand_out(pd, "pd", out, [&] { return borrow_protection_domain(*pd); });
}

int rdmapin_device_from_ring(io_uring* ring, uint32_t first_slot, uint32_t slot_count,
                             rdmapin_device** out) {
  return hand_out(ring, "ring", out, [&] { return borrow_ring(*ring, first_slot, slot_count); });
}

int rdmapin_device_pd(const rdmapin_device* device, ibv_pd** out) {
  return native_of(device, protection_domain_of, "verbs", out);
}

int rdmapin_device_ring(const rdmapin_device* device, io_uring** out) {
  return native_of(device, ring_of, "io_uring", out);
}

int rdmapin_device_query(const rdmapin_device* device, rdmapin_device_info* out) {
  return guarded([&] {
    if (device == nullptr) return fail_null("device");
    const DeviceTraits& traits = unwrap(device)->traits();
    const auto zero_for_none = [](std::uint64_t limit) { return limit == kUnlimited ? 0 : limit; };
    return copy_out(
        rdmapin_device_info{.name = traits.name.c_str(),
                            .max_region_bytes = zero_for_none(traits.max_region_bytes),
                            .max_regions = zero_for_none(traits.max_regions),
                            .rights = traits.rights.access(),
                            .max_page_entries = zero_for_none(traits.max_page_entries),
                            .is_model = traits.model ? 1U : 0U,
                            .moves_data = traits.touches_memory ? 1U : 0U,
                            .numa_node = traits.numa_node ? std::int64_t{*traits.numa_node} : -1,
                            .pins = traits.pins && traits.touches_memory ? 1U : 0U},
        out);
  });
}

int rdmapin_device_close(rdmapin_device* device) {
  return guarded([&] {
    if (device == nullptr) return fail_null("device");
    if (unwrap(device)->inherited()) return fail_inherited();
    if (const std::uint64_t users = unwrap(device)->users()) {
      return fail(
          Error{-EBUSY, Cause::in_use,
                fmt::format("{} is still used by {} {}", printable(unwrap(device)->traits().name),
                            users, users == 1 ? "cache" : "caches"),
                "release the leases and destroy the caches first"});
    }
    delete unwrap(device);
    return 0;
  });
}
