#pragma once

#include <rdma/fabric.h>

#include <string_view>

#include "device/device.hpp"

// What an fi_info says of its provider, in rdmapin's terms.
namespace rdmapin::core {

// "tcp" for "tcp;ofi_rxm".
std::string_view provider_of(const fi_info& info);
// It checks keys, but leaves the pages alone.
bool is_software(const fi_info& info);
// FI_MR_* bits, also where the provider answers with a mode from before libfabric 1.5.
int mr_mode_of(const fi_info& info);
DeviceTraits traits_of(const fi_info& info);
// The setting that turns the provider's cache off, or null if it has none or it is off.
const char* cache_off_switch(const fi_info& info);

std::uint64_t fabric_access(Rights rights);
// A negative errno for a failed call's result, which may be one of libfabric's own codes.
int errno_from_fabric(int result);

}  // namespace rdmapin::core
