#pragma once

#include <string>
#include <vector>

#include "harness/measure.hpp"

namespace rdmapin::bench {

// Markdown: for each table its figures, its targets, and what was not measured.
std::string report(const std::vector<Measured>& results);

}  // namespace rdmapin::bench
