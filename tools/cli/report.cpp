#include "cli/report.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace rdmapin::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

// A failed write stays in the stream's error flag, for finish() to see.
void write(std::FILE* stream, const std::string& text) {
  (void)std::fputs(text.c_str(), stream);
  (void)std::fflush(stream);
}

void write_line(std::FILE* stream, std::string_view label, std::string_view text) {
  write(stream, fmt::format("{:<9} {}\n", label, core::printable(text)));
}

Json to_json(const Report::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return core::printable(*text);
  return std::visit(
      []<class T>(const T& other) {
        if constexpr (std::is_same_v<T, Report::EmptyList>) {
          return Json::array();
        } else {
          return Json(other);
        }
      },
      value);
}

}  // namespace

void Report::line(std::string_view label, std::string_view text) const {
  if (!as_json_) write_line(stdout, label, text);
}

void Report::set(std::string path, Value value) {
  fields_.emplace_back(std::move(path), std::move(value));
}

void Report::fail(const Failure& failure) {
  set("/error/cause", failure.cause);
  set("/error/message", failure.message);
  set("/error/remedy", failure.remedy);
  if (as_json_) return;
  write_line(stderr, "error", failure.message);
  write_line(stderr, "cause", failure.cause);
  write_line(stderr, "remedy", failure.remedy);
}

bool Report::finish(ExitCode exit_code) const {
  if (as_json_) {
    Json object{{"schema", kSchema}, {"ok", exit_code == ExitCode::success}};
    for (const auto& [path, value] : fields_) object[Json::json_pointer(path)] = to_json(value);
    // Unbuffered, or stdio would cut it at its buffer's size.
    if (compact_) (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
    write(stdout,
          object.dump(compact_ ? -1 : 2, ' ', false, Json::error_handler_t::replace) + "\n");
  }
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return true;
  write_line(stderr, "error", "cannot write to standard output");
  return false;
}

std::string format_duration(double nanoseconds) {
  double value = nanoseconds;
  for (const char* unit : {"ns", "us", "ms"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}", value, unit);
    value /= 1000;
  }
  return fmt::format("{:.2f} s", value);
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace rdmapin::cli
