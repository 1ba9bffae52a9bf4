#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/mappings.hpp"

namespace rdmapin::core {

// A mapping, with what is slower to find out about it.
struct DetailedMapping {
  Mapping mapping;
  // From smaps, such as "rd wr sh io pf".
  std::optional<std::string> vm_flags;
  // Of a mapped file: "ext4", "tmpfs", "hugetlbfs".
  std::optional<std::string> filesystem;
  bool dax = false;
  std::uint64_t file_offset = 0;
  std::optional<std::uint64_t> file_size;
};

// For mappings of this process, in order. Reads smaps if any of them is not private and anonymous.
void read_details(std::span<DetailedMapping> mappings);

// Whether this is the name of a GPU driver's device file.
bool is_gpu_file(std::string_view name);

// Whether this process maps one. Empty if its mappings cannot be read.
std::optional<bool> gpu_driver_is_mapped();

// How many of these pages of this process have not been faulted in.
std::uint64_t absent_pages(Range pages, PageSize page);

// The node that this process's memory at the address must come from, if there is just one.
std::optional<unsigned> bound_node(std::uint64_t address);

}  // namespace rdmapin::core
