#pragma once

#include <functional>
#include <string>
#include <vector>

namespace rdmapin::bench {

class Worker;

// The subject's median against the bound: factor * (least of references) + plus + offset.
struct Target {
  std::string subject;
  std::string wording;
  std::vector<std::string> references;
  double factor = 1;
  std::string plus;  // a contender, or empty
  double offset = 0;
  bool at_least = false;
};

// One line of the table.
struct Row {
  std::string name;
  std::string unit;
  std::vector<std::string> contenders;
  std::vector<Target> targets;
  // Runs in each contender's process: sets up, then calls Worker::serve.
  std::function<void(Worker&)> run;
};

std::vector<Row> all_rows();

}  // namespace rdmapin::bench
