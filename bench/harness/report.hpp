#pragma once

#include <vector>

#include "harness/measure.hpp"

namespace rdmapin::bench {

// Prints Markdown: the figures, the targets, and what was not measured.
void print_report(const std::vector<Measured>& results);

}  // namespace rdmapin::bench
