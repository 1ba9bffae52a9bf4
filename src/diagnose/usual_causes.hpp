#pragma once

#include <vector>

#include "base/error.hpp"

namespace rdmapin::core {

// What lies behind a registration's errno, likeliest first. This is a judgement of how often each
// cause is met, not a measurement.
struct UsualCauses {
  std::vector<Cause> common;  // worth naming on the errno alone
  std::vector<Cause> rare;
};

// `code` is positive. An errno that tells nothing has no causes.
UsualCauses usual_causes(int code);

}  // namespace rdmapin::core
