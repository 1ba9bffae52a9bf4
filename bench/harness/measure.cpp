#include "harness/measure.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <memory>

#include "harness/outcome.hpp"
#include "harness/process.hpp"

namespace rdmapin::bench {
namespace {

// Loading UCX patches a process, so its contenders have a program of their own beside this one.
std::string program_for(const std::string& contender) {
  std::array<char, PATH_MAX + 1> self{};
  require(readlink("/proc/self/exe", self.data(), PATH_MAX) > 0, "cannot read /proc/self/exe");
  return std::string(self.data()) + (contender.starts_with("ucx") ? "-ucx" : "");
}

// A cell's first problem discards its samples and ends its part in the row.
template <class Step>
void attempt(Cell& cell, Step step) {
  if (!cell.problem.empty()) return;
  try {
    step();
  } catch (const Skip& skip) {
    cell = {.problem = skip.what()};
  } catch (const std::exception& failure) {
    cell = {.problem = failure.what(), .failed = true};
  }
}

void launch(Measured& result, const Effort& effort) {
  const std::vector<std::string>& names = result.row.contenders;
  std::vector<std::unique_ptr<WorkerProcess>> workers(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    attempt(result.cells[names[i]], [&] {
      workers[i] = std::make_unique<WorkerProcess>(
          std::vector<std::string>{program_for(names[i]), "--worker", result.row.name, names[i],
                                   fmt::format("{}", effort.seconds)});
    });
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    attempt(result.cells[names[i]], [&] { workers[i]->wait_until_ready(); });
  }
  for (int round = 0; round < effort.samples; ++round) {
    for (std::size_t turn = 0; turn < names.size(); ++turn) {
      const std::size_t i = (turn + static_cast<std::size_t>(round)) % names.size();
      Cell& cell = result.cells[names[i]];
      attempt(cell, [&] { cell.samples.push_back(workers[i]->sample()); });
    }
  }
}

}  // namespace

Measured measure(const Row& row, const Effort& effort) {
  Measured result{row, {}};
  for (int i = 0; i < effort.launches; ++i) launch(result, effort);
  return result;
}

}  // namespace rdmapin::bench
