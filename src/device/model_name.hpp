#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "device/card_limits.hpp"

namespace rdmapin::core {

struct Model {
  std::string name;  // opens the same model again
  CardLimits limits;
  std::string over;  // the device that does the pinning, or empty
};

// Reads what follows "model:", such as "efa,page_entries=1M,over=io_uring". `ram_bytes` is the
// machine's memory, unless the name gives another.
Result<Model> parse_model(std::string_view text, std::uint64_t ram_bytes, PageSize host_page);

}  // namespace rdmapin::core
