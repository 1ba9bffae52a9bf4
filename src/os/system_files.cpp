#include "os/system_files.hpp"

#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/descriptor.hpp"

namespace rdmapin::core {

std::optional<std::string> SystemFiles::read(std::string_view path) const {
  const Descriptor file = Descriptor::open_for_reading(resolve(path).c_str());
  if (!file) return std::nullopt;
  std::string text;
  std::array<char, 4096> chunk{};
  for (;;) {
    const long count = raw_syscall(SYS_read, file.get(), chunk.data(), chunk.size());
    if (count == 0) return text;
    if (count == -EINTR) continue;
    if (count < 0) return std::nullopt;
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
}

std::optional<std::uint64_t> SystemFiles::read_count(std::string_view path) const {
  const auto text = read(path);
  return text ? parse_count(*text) : std::nullopt;
}

std::optional<std::string_view> labelled_value(std::string_view text, std::string_view label) {
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with(label)) return trim(line.substr(label.size()));
  }
  return std::nullopt;
}

std::optional<std::uint64_t> labelled_size(std::string_view text, std::string_view label) {
  const auto value = labelled_value(text, label);
  return value ? parse_size(*value) : std::nullopt;
}

}  // namespace rdmapin::core
