#pragma once

#include <string>
#include <vector>

#include "harness/measure.hpp"

namespace rdmapin::bench {

// SVG: for each timed row that UCX takes part in, every contender's ratio to the faster UCX.
std::string plot(const std::vector<Measured>& results);

}  // namespace rdmapin::bench
