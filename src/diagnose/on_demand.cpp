#include "diagnose/on_demand.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"

namespace rdmapin::core {

Error odp_unsupported(const DeviceTraits& device, const Settings& settings, Rights wanted) {
  const std::optional<Rights>& granted = device.odp.on(settings.odp_transport);
  const char* const transport = name_of(settings.odp_transport);
  std::string lack;
  std::string remedy = "set odp=auto, which pins what cannot be paged on demand, or odp=off";
  if (!device.odp.supported) {
    lack = "no on-demand paging";
  } else if (!granted) {
    lack = fmt::format("no on-demand paging on {} queue pairs", transport);
    remedy += "; check odp_transport against ibv_devinfo -v";
  } else if (!granted->includes(wanted)) {
    lack = fmt::format("no on-demand paging for {} on {} queue pairs, only for {}",
                       format_rights(wanted.access() & ~granted->access()), transport,
                       format_rights(granted->access()));
  } else {
    lack = "explicit on-demand paging, but not implicit";
    remedy = "set odp=explicit or odp=auto";
  }
  return {-EOPNOTSUPP, Cause::odp_unsupported,
          fmt::format("{} has {}", printable(device.name), lack), remedy};
}

Error prefetch_failed(int code) {
  const std::string message = fmt::format("the device did not prefetch: {}", describe_errno(code));
  if (code == -EOPNOTSUPP || code == -EPROTONOSUPPORT || code == -ENOSYS) {
    return {code, Cause::odp_unsupported, message,
            "go on without it: the key works, and the first transfer takes the page faults"};
  }
  if (code == -EFAULT) {
    return {code, Cause::unmapped_memory, message,
            "check that the memory is still mapped, and writable if that was asked for"};
  }
  return {code, Cause::unknown, message,
          "go on without it, or look in the kernel log (dmesg) for the driver's reason"};
}

}  // namespace rdmapin::core
