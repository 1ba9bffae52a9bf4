#include "harness/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

namespace rdmapin::bench {
namespace {

double quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double rank = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], rank - std::floor(rank));
}

std::optional<double> median(const Measured& result, const std::string& contender) {
  const Cell& cell = result.cells.at(contender);
  if (cell.samples.empty()) return std::nullopt;
  return quantile(cell.samples, 0.5);
}

std::string number(double value) {
  if (value < 10) return fmt::format("{:.2f}", value);
  return fmt::format("{:.{}f}", value, value < 100 ? 1 : 0);
}

std::string cell_text(const Cell& cell) {
  if (cell.samples.empty()) return cell.failed ? "failed" : "skipped";
  const double middle = quantile(cell.samples, 0.5);
  const double spread = (quantile(cell.samples, 0.75) - quantile(cell.samples, 0.25)) / 2;
  if (spread == 0) return number(middle);
  return fmt::format("{} ±{:.0f}%", number(middle), 100 * spread / middle);
}

void print_figures(const std::vector<Measured>& results) {
  std::vector<std::string> columns;
  for (const Measured& result : results) {
    for (const std::string& name : result.row.contenders) {
      if (std::find(columns.begin(), columns.end(), name) == columns.end()) columns.push_back(name);
    }
  }
  fmt::print("| Row | Unit |");
  for (const std::string& name : columns) fmt::print(" {} |", name);
  fmt::print("\n|---|---|");
  for (std::size_t i = 0; i < columns.size(); ++i) fmt::print("--:|");
  for (const Measured& result : results) {
    fmt::print("\n| `{}` | {} |", result.row.name, result.row.unit);
    for (const std::string& name : columns) {
      const auto cell = result.cells.find(name);
      fmt::print(" {} |", cell == result.cells.end() ? "" : cell_text(cell->second));
    }
  }
  fmt::print("\n");
}

// The columns Measured, Bound, Ratio and Result.
std::string judge(const Measured& result, const Target& target) {
  constexpr const char* kUnknown = "| | | not measured";
  const auto value = median(result, target.subject);
  const auto plus = target.plus.empty() ? std::optional(0.0) : median(result, target.plus);
  if (!value || !plus) return kUnknown;
  double reference = target.references.empty() ? 0 : HUGE_VAL;
  for (const std::string& name : target.references) {
    const auto rival = median(result, name);
    if (!rival) return kUnknown;
    reference = std::min(reference, *rival);
  }
  const double bound = target.factor * reference + *plus + target.offset;
  const bool met = target.at_least ? *value >= bound : *value <= bound;
  return fmt::format("{} | {} | {} | {}", number(*value), number(bound),
                     reference > 0 ? number(*value / reference) + "x" : "",
                     met ? "met" : "**missed**");
}

void print_targets(const std::vector<Measured>& results) {
  fmt::print("\n| Row | Contender | Target | Measured | Bound | Ratio | Result |\n");
  fmt::print("|---|---|---|--:|--:|--:|---|\n");
  for (const Measured& result : results) {
    for (const Target& target : result.row.targets) {
      fmt::print("| `{}` | {} | {} | {} |\n", result.row.name, target.subject, target.wording,
                 judge(result, target));
    }
  }
}

void print_problems(const std::vector<Measured>& results) {
  const char* gap = "\n";
  for (const Measured& result : results) {
    std::map<std::string, std::string> names_by_problem;
    for (const auto& [name, cell] : result.cells) {
      if (cell.problem.empty()) continue;
      std::string& names =
          names_by_problem[(cell.failed ? "failed: " : "skipped: ") + cell.problem];
      names += (names.empty() ? "" : ", ") + name;
    }
    for (const auto& [problem, names] : names_by_problem) {
      fmt::print("{}- `{}` ({}) {}\n", gap, result.row.name, names, problem);
      gap = "";
    }
  }
}

}  // namespace

void print_report(const std::vector<Measured>& results) {
  print_figures(results);
  print_targets(results);
  print_problems(results);
}

}  // namespace rdmapin::bench
