#include "device/model_name.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

using Names = std::span<const std::string_view>;
using Values = std::map<std::string, std::string_view>;

constexpr std::array<std::string_view, 2> kCards{"efa", "mlx4"};
constexpr std::array<std::string_view, 5> kEfaParameters{
    "page_entries", "max_region_bytes", "max_regions", "remote_write_pages", "over"};
constexpr std::array<std::string_view, 6> kMlx4Parameters{
    "ram", "log_mtts_per_seg", "page_entries", "max_region_bytes", "max_regions", "over"};

struct Limit {
  const char* name;
  std::uint64_t CardLimits::*field;
};
constexpr std::array<Limit, 4> kLimits{{{"page_entries", &CardLimits::page_entries},
                                        {"max_region_bytes", &CardLimits::max_region_bytes},
                                        {"max_regions", &CardLimits::max_regions},
                                        {"remote_write_pages", &CardLimits::remote_write_pages}}};

std::string listed(Names names) {
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

Result<Values> read_values(std::string_view card, Names items) {
  const Names known = card == "efa" ? Names{kEfaParameters} : Names{kMlx4Parameters};
  Values values;
  for (const std::string_view item : items) {
    const std::size_t equals = item.find('=');
    const std::string name = lowercase(trim(item.substr(0, equals)));
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      return invalid_argument(fmt::format("model:{} has no parameter {}; the nearest is {}", card,
                                          quote(name), nearest(name, known)),
                              fmt::format("use any of {}", listed(known)));
    }
    const std::string_view value = equals == item.npos ? "" : trim(item.substr(equals + 1));
    if (value.empty()) {
      return invalid_argument(fmt::format("the parameter {} has no value", name),
                              fmt::format("write {}=VALUE", name));
    }
    if (!values.emplace(name, value).second) {
      return invalid_argument(fmt::format("the parameter {} is given twice", name), "give it once");
    }
  }
  return values;
}

Result<std::uint64_t> amount(const Values& values, const char* name, std::uint64_t otherwise) {
  const auto given = values.find(name);
  if (given == values.end()) return otherwise;
  const auto value =
      lowercase(given->second) == "unlimited" ? kUnlimited : parse_size(given->second).value_or(0);
  if (value != 0) return value;
  return invalid_argument(fmt::format("{} cannot be {}", name, quote(given->second)),
                          "give a number above 0, such as 4096, 24M or 64G, or unlimited");
}

Result<CardLimits> mlx4_from(const Values& values, std::uint64_t ram_bytes, PageSize host_page) {
  const auto ram = amount(values, "ram", ram_bytes);
  if (!ram) return ram.error();
  const auto given = values.find("log_mtts_per_seg");
  const std::uint64_t log =
      given == values.end() ? 0 : parse_count(given->second).value_or(kUnlimited);
  if (log > kLargestLogMttsPerSeg) {
    return invalid_argument(fmt::format("log_mtts_per_seg cannot be {}", quote(given->second)),
                            fmt::format("give a number from 0 to {}", kLargestLogMttsPerSeg));
  }
  return mlx4_limits(*ram, host_page, static_cast<unsigned>(log));
}

}  // namespace

Result<Model> parse_model(std::string_view text, std::uint64_t ram_bytes, PageSize host_page) {
  const std::vector<std::string_view> items = split(text, ",");
  const std::string card = items.empty() ? "" : lowercase(items.front());
  if (std::find(kCards.begin(), kCards.end(), card) == kCards.end()) {
    return invalid_argument(
        fmt::format("there is no model of {}; the nearest is model:{}", quote(card),
                    nearest(card, kCards)),
        "use model:efa or model:mlx4, with any parameters after commas: model:efa,over=io_uring");
  }
  const auto values = read_values(card, Names{items}.subspan(1));
  if (!values) return values.error();
  const auto defaults = card == "efa" ? efa_limits() : mlx4_from(*values, ram_bytes, host_page);
  if (!defaults) return defaults.error();

  Model model{fmt::format("model:{}", card), *defaults, ""};
  for (const Limit& limit : kLimits) {
    const auto value = amount(*values, limit.name, model.limits.*limit.field);
    if (!value) return value.error();
    model.limits.*limit.field = *value;
  }
  for (const auto& [name, value] : *values) {
    model.name += fmt::format(",{}={}", name, value);
    if (name == "over" && value != "none") model.over = value;
  }
  if (model.over.starts_with("model")) {
    return invalid_argument("a model cannot run over another model",
                            "use over=none, auto, io_uring, verbs, verbs:NAME or fabric:PROVIDER");
  }
  return model;
}

}  // namespace rdmapin::core
