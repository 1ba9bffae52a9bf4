#include "workloads/workloads.hpp"

#include "harness/memory.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {

std::vector<Row> all_rows() {
  std::vector<Row> rows;
  for (const auto& group :
       {hit_rows(), thread_rows(), miss_rows(), footprint_rows(), arena_rows(), pool_rows()}) {
    rows.insert(rows.end(), group.begin(), group.end());
  }
  return rows;
}

std::size_t Layout::stride() const { return entry_bytes + page_size(); }

std::vector<std::uint32_t> Layout::offsets() const {
  if (span() > UINT32_MAX) throw Skip("with this page size the entries span more than 4 GiB");
  std::vector<std::uint32_t> result(entries);
  for (std::size_t i = 0; i < entries; ++i) result[i] = static_cast<std::uint32_t>(i * stride());
  return result;
}

void Layout::touch(std::byte* base) const {
  const std::size_t page = page_size();
  for (const std::uint32_t offset : offsets()) {
    for (std::size_t at = 0; at < entry_bytes; at += page) base[offset + at] = std::byte{1};
  }
}

}  // namespace rdmapin::bench
