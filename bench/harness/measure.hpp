#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/row.hpp"

namespace rdmapin::bench {

struct Effort {
  int launches;    // fresh processes for each contender, since memory layout moves the figures
  int samples;     // in each launch
  double seconds;  // of each sample
};

struct Cell {
  std::vector<double> samples;
  std::string problem;  // why there are none
  bool failed = false;  // rather than skipped
};

struct Measured {
  Row row;
  std::map<std::string, Cell> cells;  // by contender
};

// Sets every contender up, then has them take samples in turn, so that drift hits all alike.
Measured measure(const Row& row, const Effort& effort);

}  // namespace rdmapin::bench
