// No query gives the size of a real mlx4 card's page table, but the driver's parameters decide it.
#pragma once

#include <cstdint>
#include <optional>

#include "base/units.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {

// Each is empty if the module lacks it; only MLNX_OFED has log_num_mtt.
struct Mlx4Parameters {
  std::optional<std::uint64_t> log_mtts_per_seg;
  std::optional<std::uint64_t> log_num_mtt;
};

Mlx4Parameters read_mlx4_parameters(const SystemFiles& files);

// Empty if it depends on `ram_bytes`, and that is kUnlimited for unknown.
std::optional<std::uint64_t> mlx4_table_entries(const Mlx4Parameters& parameters,
                                                std::uint64_t ram_bytes, PageSize host_page);

}  // namespace rdmapin::core
