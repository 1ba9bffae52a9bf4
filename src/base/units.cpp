#include "base/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

constexpr std::string_view kPrefixes = "kmgtpe";

std::optional<std::uint64_t> unit_of(std::string_view suffix) {
  if (suffix.empty() || suffix == "b" || suffix == "byte" || suffix == "bytes") return 1;
  const std::size_t power = kPrefixes.find(suffix.front());
  suffix.remove_prefix(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!suffix.empty() && suffix != "b" && suffix != "ib" && suffix != "i") return std::nullopt;
  return std::uint64_t{1} << (10 * (power + 1));
}

// 0.DIGITS units, rounded down. Working from the last digit keeps it exact and inside 64 bits.
std::uint64_t fraction_of(std::uint64_t unit, std::string_view digits) {
  std::uint64_t bytes = 0;
  std::for_each(digits.rbegin(), digits.rend(), [&](char digit) {
    bytes = (bytes + unit * static_cast<std::uint64_t>(digit - '0')) / 10;
  });
  return bytes;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

std::string format_size(std::uint64_t bytes) {
  if (bytes == kUnlimited) return "unlimited";
  if (bytes < kKiB) return fmt::format("{} {}", bytes, bytes == 1 ? "byte" : "bytes");
  std::size_t power = 0;
  auto value = static_cast<double>(bytes) / kKiB;
  for (; value >= kKiB; ++power) value /= kKiB;
  return fmt::format("{:.4g} {}iB", value, "KMGTPE"[power]);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const std::string_view whole = take_digits(text);
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = take_digits(text);
    if (fraction.empty()) return std::nullopt;
  }
  const auto unit = unit_of(lowercase(trim(text)));
  const auto count = parse_count(whole.empty() && !fraction.empty() ? "0" : whole);
  // "1.234" with no unit may be a thousand and more, or a slip: it is never a count of bytes.
  if (!unit || !count || (*unit == 1 && !fraction.empty())) return std::nullopt;
  if (*count > kUnlimited / *unit) return std::nullopt;
  return *count * *unit + fraction_of(*unit, fraction);
}

std::optional<std::uint64_t> parse_count(std::string_view text) {
  text = trim(text);
  std::uint64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return count;
}

}  // namespace rdmapin::core
