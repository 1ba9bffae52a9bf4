#include "memory/arena_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/rights.hpp"
#include "base/text.hpp"
#include "memory/address_space.hpp"
#include "os/mappings.hpp"
#include "os/numa.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

std::optional<Error> check_sizes(const rdmapin_arena_options& options) {
  if (options.size == 0) return invalid_argument("the size is zero", "ask for at least one byte");
  if (Range::of(options.memory, options.size).end >= INT64_MAX) {
    return Error{-EOVERFLOW, Cause::length_overflow,
                 fmt::format("{} bytes run past the end of the address space", options.size),
                 "look for a negative or sign-extended 32-bit size"};
  }
  if (options.min_size <= options.size) return std::nullopt;
  return invalid_argument(fmt::format("min_size, {} bytes, is above the size, {} bytes",
                                      options.min_size, options.size),
                          "set min_size to at most the size, or to 0");
}

std::optional<Error> check_constants(const rdmapin_arena_options& options) {
  constexpr std::uint32_t kMostThreads = 1024;
  const auto unknown = [](const char* field, std::uint32_t value, const char* known) {
    return invalid_argument(fmt::format("{} has the unknown value {:#x}", field, value),
                            fmt::format("set it from {}", known));
  };
  if ((options.rights & ~(Rights::kAccess | RDMAPIN_RELAXED_ORDERING)) != 0) {
    return unknown("rights", options.rights, "the RDMAPIN_* rights and relaxed ordering");
  }
  if (options.pages > RDMAPIN_PAGES_1G) return unknown("pages", options.pages, "RDMAPIN_PAGES_*");
  if (options.numa > RDMAPIN_NUMA_INTERLEAVE)
    return unknown("numa", options.numa, "RDMAPIN_NUMA_*");
  if (options.flags > RDMAPIN_ARENA_HUGETLBFS) {
    return unknown("flags", options.flags, "RDMAPIN_ARENA_*");
  }
  if (options.threads <= kMostThreads) return std::nullopt;
  return invalid_argument(
      fmt::format("{} threads are too many", options.threads),
      fmt::format("ask for at most {}, or for 0 to have them chosen", kMostThreads));
}

std::optional<Error> check_node(const rdmapin_arena_options& options) {
  if (options.numa != RDMAPIN_NUMA_NODE) {
    if (options.node == 0) return std::nullopt;
    return invalid_argument(fmt::format("node {} is named, but numa does not use it", options.node),
                            "set numa to RDMAPIN_NUMA_NODE");
  }
  const std::vector<unsigned> nodes = memory_nodes(SystemFiles{});
  if (std::find(nodes.begin(), nodes.end(), options.node) != nodes.end()) return std::nullopt;
  std::string list;
  for (const unsigned node : nodes) list += fmt::format("{}{}", list.empty() ? "" : ", ", node);
  return invalid_argument(fmt::format("this host has no memory on NUMA node {}", options.node),
                          fmt::format("name one of: {}", list));
}

bool wants_mount(const rdmapin_arena_options& options) {
  return options.mount != nullptr || (options.flags & RDMAPIN_ARENA_HUGETLBFS) != 0;
}

std::optional<Error> check_mount(const rdmapin_arena_options& options) {
  if (!wants_mount(options)) return std::nullopt;
  if (options.pages == RDMAPIN_PAGES_4K || options.pages == RDMAPIN_PAGES_THP) {
    return invalid_argument("hugetlbfs has neither base pages nor transparent huge pages",
                            "ask for 2M, 1G or auto pages, or for no mount");
  }
  if (options.mount == nullptr || hugetlbfs_page_size(options.mount) != 0) return std::nullopt;
  return invalid_argument(fmt::format("{} is not a folder on hugetlbfs", quote(options.mount)),
                          "name one that `findmnt -t hugetlbfs` lists");
}

std::optional<Error> check_memory(const rdmapin_arena_options& options) {
  if (options.memory == nullptr) return std::nullopt;
  const bool shrinks = options.min_size != 0 && options.min_size != options.size;
  if (options.pages != RDMAPIN_PAGES_AUTO || shrinks || wants_mount(options)) {
    return invalid_argument("the caller's memory has its size and its pages already",
                            "leave pages, min_size, mount and flags at zero, or memory at NULL");
  }
  const Range range = Range::of(options.memory, options.size);
  if (fully_mapped(range.whole_pages(base_page()))) return std::nullopt;
  return Error{
      -EFAULT, Cause::unmapped_memory,
      fmt::format("not all of the {} at {:#x} is mapped", format_size(range.size()), range.begin),
      "check the address and the size, and that the buffer has not been freed"};
}

}  // namespace

std::optional<Error> check_arena_options(const rdmapin_arena_options& options) {
  for (const auto check : {check_sizes, check_constants, check_node, check_mount, check_memory}) {
    if (auto error = check(options)) return error;
  }
  return std::nullopt;
}

}  // namespace rdmapin::core
