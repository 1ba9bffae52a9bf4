#pragma once

#include <map>
#include <optional>
#include <span>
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
  Row row;  // with a contender for each UCX
  std::size_t processors;
  std::map<std::string, Cell> cells;  // by contender
};

// Sets every contender up, then has them take samples in turn, so that drift hits all alike.
// Their processes, with every thread, are bound to `processors`.
Measured measure(const Row& row, const Effort& effort, std::span<const std::size_t> processors);

// The median of a contender, or of the faster UCX for kUcx. Empty if a figure is lacking.
std::optional<double> median(const Measured& result, const std::string& contender);

}  // namespace rdmapin::bench
