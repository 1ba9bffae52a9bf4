#include "device/mlx4_table.hpp"

#include <algorithm>

#include "device/card_limits.hpp"

namespace rdmapin::core {

Mlx4Parameters read_mlx4_parameters(const SystemFiles& files) {
  return {files.read_count("/sys/module/mlx4_core/parameters/log_mtts_per_seg"),
          files.read_count("/sys/module/mlx4_core/parameters/log_num_mtt")};
}

std::optional<std::uint64_t> mlx4_table_entries(const Mlx4Parameters& parameters,
                                                std::uint64_t ram_bytes, PageSize host_page) {
  constexpr std::uint64_t kLargestLogMtts = 31;
  const auto per_segment = static_cast<unsigned>(
      std::min<std::uint64_t>(parameters.log_mtts_per_seg.value_or(0), kLargestLogMttsPerSeg));
  // 0 leaves the size to the driver.
  if (const std::uint64_t segments = parameters.log_num_mtt.value_or(0); segments != 0) {
    return std::uint64_t{1} << (std::min(segments, kLargestLogMtts) + per_segment);
  }
  if (ram_bytes == kUnlimited) return std::nullopt;
  return mlx4_limits(ram_bytes, host_page, per_segment).page_entries;
}

}  // namespace rdmapin::core
