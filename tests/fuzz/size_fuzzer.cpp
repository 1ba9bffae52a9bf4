#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/units.hpp"

// Whatever is read as a size or a count reads the same when it is written out in full.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rdmapin::core;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (const auto bytes = parse_size(text)) {
    if (parse_size(std::to_string(*bytes)) != bytes || format_size(*bytes).empty()) std::abort();
  }
  if (const auto count = parse_count(text); count && parse_size(text) != count) std::abort();
  return 0;
}
