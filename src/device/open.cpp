#include "device/open.hpp"

#include <fmt/core.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "device/uring_device.hpp"
#include "device/verbs_device.hpp"

namespace rdmapin::core {
namespace {

Result<DevicePtr> open_best_device() {
  auto verbs = open_verbs_device("");
  if (verbs) return verbs;
  auto uring = open_uring_device();
  if (uring) return uring;
  const Error& last = uring.error();
  return Error{last.cause == Cause::no_device ? -ENODEV : last.code, last.cause,
               fmt::format("no device opens: {}; {}", verbs.error().message, last.message),
               fmt::format("{}. For a card: {}", last.remedy, verbs.error().remedy)};
}

}  // namespace

Result<DevicePtr> open_device(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::string_view kind = name.substr(0, colon);
  const std::string_view detail = colon == std::string_view::npos ? "" : name.substr(colon + 1);
  if (name == "auto") return open_best_device();
  if (name == "io_uring") return open_uring_device();
  if (kind == "verbs") return open_verbs_device(detail);

  constexpr std::array<std::string_view, 3> kKinds{"auto", "io_uring", "verbs"};
  return invalid_argument(fmt::format("unknown device {}; the nearest known kind is {}",
                                      quote(name), nearest(lowercase(kind), kKinds)),
                          "use auto, io_uring, verbs, or a card by name, such as verbs:mlx5_0");
}

}  // namespace rdmapin::core
