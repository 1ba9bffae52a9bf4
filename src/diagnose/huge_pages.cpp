#include "diagnose/huge_pages.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

std::string pool_numbers(const HugePagePool& pool) {
  std::string text =
      fmt::format("{} pool of {} has {} free",
                  pool.node ? fmt::format("node {}'s", *pool.node) : "the", pool.total, pool.free);
  if (pool.promised != 0) text += fmt::format(", {} of them promised to mappings", pool.promised);
  if (pool.on_demand != 0) text += fmt::format(", and may grow by {}", pool.on_demand);
  return text;
}

}  // namespace

Error explain_shortage(const HugePageShortage& shortage) {
  const HugePagePool& pool = shortage.pool;
  const CgroupRoom& cgroup = shortage.cgroup;
  const std::uint64_t pages = shortage.pages();
  const std::uint64_t bytes = saturating_multiply(pages, pool.page.bytes());
  const auto error = [&](const std::string& finding, std::string remedy) {
    return Error{
        -ENOMEM, Cause::hugepage_pool_short,
        fmt::format("{} needs {} huge {} of {}, and {}", format_size(shortage.bytes), pages,
                    pages == 1 ? "page" : "pages", format_size(pool.page.bytes()), finding),
        std::move(remedy)};
  };
  if (!pool.exists) {
    return error("this kernel has no pool of that size", "ask for another page size, or for auto");
  }
  const bool pool_short = pages > pool.available();
  const bool could_grow = pages <= saturating_add(pool.available(), pool.on_demand);
  if (bytes > cgroup.room && could_grow) {
    return error(
        fmt::format("the cgroup's limit of {} leaves {}", format_size(cgroup.limit),
                    format_size(cgroup.room)),
        fmt::format("raise {} to {} (Kubernetes: the hugepages resource limit)",
                    printable(cgroup.file), saturating_add(cgroup.limit - cgroup.room, bytes)));
  }
  if (pool_short) {
    return error(pool_numbers(pool),
                 fmt::format("as root: echo {} > {}/nr_hugepages{}",
                             saturating_add(pool.total, pages - pool.available()), pool.folder(),
                             pool.page.bytes() >= kGiB
                                 ? " (pages this large are best reserved at boot, with hugepagesz= "
                                   "and hugepages=)"
                                 : ""));
  }
  return error(fmt::format("{}, yet the kernel refused them: {}", pool_numbers(pool),
                           describe_errno(shortage.code)),
               shortage.mount.empty()
                   ? "try again, since another process may have taken them; check that this "
                     "process's cpuset and NUMA policy allow the nodes that have them"
                   : fmt::format("check the size= option and the permissions of the mount at {}",
                                 printable(shortage.mount)));
}

}  // namespace rdmapin::core
