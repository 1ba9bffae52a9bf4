#pragma once

#include <vector>

#include "harness/contender.hpp"

namespace rdmapin::bench {

std::vector<ContenderKind> rdmapin_contenders();
std::vector<ContenderKind> uncached_contenders();
std::vector<ContenderKind> floor_contenders();
std::vector<ContenderKind> probe_contenders();
// Only in the program that links UCX.
std::vector<ContenderKind> ucx_contenders();

}  // namespace rdmapin::bench
