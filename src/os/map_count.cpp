#include "os/map_count.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "os/descriptor.hpp"

namespace rdmapin::core {
namespace {

std::optional<std::uint64_t> count_lines(const std::string& path) {
  const Descriptor file = Descriptor::open_for_reading(path.c_str());
  if (!file) return std::nullopt;
  std::uint64_t lines = 0;
  std::array<char, 4096> chunk{};
  for (;;) {
    const long count = raw_syscall(SYS_read, file.get(), chunk.data(), chunk.size());
    if (count == 0) return lines;
    if (count == -EINTR) continue;
    if (count < 0) return std::nullopt;
    lines += static_cast<std::uint64_t>(std::count(chunk.data(), chunk.data() + count, '\n'));
  }
}

}  // namespace

MapCount read_map_count(const SystemFiles& files, std::string_view process) {
  return {count_lines(files.resolve(fmt::format("/proc/{}/maps", process))),
          files.read_count("/proc/sys/vm/max_map_count")};
}

}  // namespace rdmapin::core
