// Faults in what was asked for: the length, the flags and the size of one region.
#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"
#include "diagnose/checks/inquiry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

using enum Confidence;

// Bits 20 to 29 are optional flags, which a driver that lacks them drops.
constexpr std::uint32_t kKnownFlags = 0x3ffU | 0x3ffU << 20;

void check_flag_grammar(Inquiry& inquiry, std::uint32_t access) {
  if ((access & ~kKnownFlags) != 0) {
    inquiry.add(Cause::invalid_argument, shown,
                fmt::format("the access flags {:#x} hold {:#x}, which verbs does not define",
                            access, access & ~kKnownFlags),
                "pass IBV_ACCESS_* flags only");
  } else if (inquiry.asks_for(RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_ATOMIC) &&
             !inquiry.asks_for(RDMAPIN_LOCAL_WRITE)) {
    inquiry.add(Cause::invalid_argument, shown,
                fmt::format("the access flags {:#x} ask for {} without local_write", access,
                            format_rights(access)),
                "add IBV_ACCESS_LOCAL_WRITE");
  }
}

void check_on_demand(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  const auto device_says = [&](bool answer) {
    return evidence.device && evidence.device->on_demand_paging == answer;
  };
  if (!evidence.access) {
    inquiry.add(Cause::odp_unsupported, possible, "the access flags are not known");
  } else if (!inquiry.asks_for(kAccessOnDemand)) {
    inquiry.rule_out(Cause::odp_unsupported, "on-demand paging was not asked for");
  } else if (device_says(true)) {
    inquiry.rule_out(Cause::odp_unsupported, "the device has on-demand paging");
  } else if (device_says(false)) {
    inquiry.add(Cause::odp_unsupported, shown,
                "on-demand paging was asked for, and the device does not have it");
  } else {
    inquiry.add(Cause::odp_unsupported, inquiry.code == EOPNOTSUPP ? shown : likely,
                fmt::format("the access flags {:#x} ask for on-demand paging, which not every "
                            "device has",
                            *evidence.access));
  }
}

void check_rights(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  const DeviceTraits* const device = inquiry.traits();
  if (!evidence.access) {
    inquiry.add(Cause::unsupported_access, possible, "the access flags are not known");
    return;
  }
  const std::uint32_t wanted = *evidence.access & Rights::kAccess;
  if (device != nullptr && (wanted & ~device->rights.access()) != 0) {
    inquiry.add(
        Cause::unsupported_access, shown,
        fmt::format("the device cannot grant {}", format_rights(wanted & ~device->rights.access())),
        fmt::format("ask for no more than {}", format_rights(device->rights.access())));
  } else if (evidence.hints.efa && inquiry.asks_for(RDMAPIN_REMOTE_ATOMIC)) {
    inquiry.add(Cause::unsupported_access, shown, "remote_atomic was asked for, and EFA has none",
                "leave IBV_ACCESS_REMOTE_ATOMIC out");
  } else if ((*evidence.access & ~std::uint32_t{RDMAPIN_LOCAL_WRITE}) == 0) {
    inquiry.rule_out(Cause::unsupported_access, "only local access was asked for");
  } else if (device != nullptr && device->model) {
    inquiry.rule_out(Cause::unsupported_access,
                     fmt::format("the modelled card grants {}", format_rights(wanted)));
  } else {
    inquiry.add(Cause::unsupported_access, possible,
                fmt::format("the driver may refuse one of the flags {:#x}", *evidence.access));
  }
}

void check_writable_pages(Inquiry& inquiry, const DeviceTraits& device, std::uint64_t length) {
  if (!inquiry.asks_for(RDMAPIN_REMOTE_WRITE)) return;
  const PageSize page{inquiry.evidence.page_size.value_or(base_page().bytes())};
  const std::uint64_t pages = pages_in(inquiry.range().value_or(Range{0, length}), page);
  const std::uint64_t limit = device.max_remote_write_pages;
  if (pages <= limit) return;
  inquiry.add(Cause::region_too_large, inquiry.evidence.page_size ? shown : likely,
              fmt::format("it has {} pages of {}, and the {} allows {} in a region with "
                          "remote_write",
                          grouped(pages), format_size(page.bytes()),
                          device.model ? "modelled card" : "card", grouped(limit)),
              fmt::format("use huge pages, or register at most {} at a time",
                          format_size(saturating_multiply(limit, page.bytes()))));
}

}  // namespace

void check_length(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (!evidence.length) return;
  const std::uint64_t length = *evidence.length;
  const std::uint64_t address = evidence.address.value_or(0);
  // On-demand paging takes this to mean the whole address space.
  if (address == 0 && length == kUnlimited && inquiry.asks_for(kAccessOnDemand)) return;
  if (length > INT64_MAX) {
    inquiry.add(Cause::length_overflow, shown,
                fmt::format("the length {} is {} as a signed number, so it has overflowed or is an "
                            "error code",
                            length, static_cast<std::int64_t>(length)));
  } else if (!base_page().round_up(saturating_add(address, length))) {
    inquiry.add(
        Cause::length_overflow, shown,
        fmt::format("{} bytes from {:#x} run past the end of the address space", length, address),
        "check the address: MAP_FAILED is -1");
  } else if (length == 0 && inquiry.fits({EINVAL})) {
    inquiry.add(Cause::invalid_argument, shown, "the length is 0",
                "register at least one byte; a multiple of 4 GiB becomes 0 in a 32-bit variable");
  }
}

void check_flags(Inquiry& inquiry) {
  const Evidence& evidence = inquiry.evidence;
  if (inquiry.fits({EINVAL})) {
    if (evidence.access) check_flag_grammar(inquiry, *evidence.access);
    inquiry.add(Cause::invalid_argument, possible,
                evidence.access && evidence.length
                    ? "the length and flags are valid, but an iova or a handle may not be"
                    : "the length may be 0, or the flags invalid");
  }
  // Kernels before about 6.2 say EINVAL for what a device lacks.
  if (!inquiry.fits({EOPNOTSUPP, EINVAL})) return;
  check_on_demand(inquiry);
  check_rights(inquiry);
}

void check_region_size(Inquiry& inquiry) {
  const auto length = inquiry.evidence.length;
  const DeviceTraits* const device = inquiry.traits();
  if (!inquiry.fits({EINVAL, ENOMEM, E2BIG})) return;
  if (length && device != nullptr) {
    check_writable_pages(inquiry, *device, *length);
    if (device->max_region_bytes != kUnlimited) {
      std::string sizes = fmt::format("it has {} bytes, and the largest region (max_mr_size) is {}",
                                      grouped(*length), format_size(device->max_region_bytes));
      if (*length > device->max_region_bytes) {
        inquiry.add(
            Cause::region_too_large, shown, std::move(sizes),
            fmt::format("register it as {} regions of at most {}",
                        divide_up(*length, std::max<std::uint64_t>(device->max_region_bytes, 1)),
                        format_size(device->max_region_bytes)));
      } else {
        inquiry.rule_out(Cause::region_too_large, std::move(sizes));
      }
      return;
    }
  }
  if (inquiry.code == E2BIG) {
    inquiry.add(Cause::region_too_large, likely, "the device says that it is too big");
  } else if (length ? *length >= 2 * kGiB : inquiry.code == EINVAL) {
    inquiry.add(Cause::region_too_large, possible, "the device's largest region is not known");
  }
}

}  // namespace rdmapin::core
