#include "cache/index.hpp"

namespace rdmapin::core {

Index::Index() {
  tables_[0] = ZeroPages{bytes_for(capacity()), ZeroPages::Use::dense};
  table_ = reinterpret_cast<std::uint64_t>(tables_[0].as<Slot>()) | (64 - kFirstTableBits);
}

std::uint64_t Index::granules_in(Range range) const {
  std::uint64_t granules = 0;
  for (std::uint64_t levels = levels_; levels != 0; levels &= levels - 1) {
    granules += (range.size() >> std::countr_zero(levels)) + 1;
  }
  return granules;
}

void Index::place(Table table, std::uint64_t slot, bool in_front) {
  const std::size_t home = table.home(hash_in(slot));
  std::size_t vacant = home;
  while (table[vacant].load(std::memory_order_relaxed) != 0) vacant = table.after(vacant);
  if (in_front && vacant != home) {
    table[vacant].store(table[home].load(std::memory_order_relaxed), std::memory_order_release);
    vacant = home;
  }
  table[vacant].store(slot, std::memory_order_release);
}

// Closes the gap by moving later slots back, so that no tombstones pile up.
void Index::remove(Table table, std::uint64_t slot) {
  std::size_t gap = table.home(hash_in(slot));
  while (table[gap].load(std::memory_order_relaxed) != slot) gap = table.after(gap);
  for (std::size_t at = table.after(gap);; at = table.after(at)) {
    const std::uint64_t later = table[at].load(std::memory_order_relaxed);
    if (later == 0) break;
    const std::size_t from_home = (at - table.home(hash_in(later))) & table.mask();
    if (from_home < ((at - gap) & table.mask())) continue;
    table[gap].store(later, std::memory_order_release);
    gap = at;
  }
  table[gap].store(0, std::memory_order_release);
}

void Index::insert(Entry& entry) {
  const Range range = entry.range();
  const unsigned level = level_for(range.size());
  for (std::uint64_t at = range.begin >> level; at <= (range.end - 1) >> level; ++at, ++used_) {
    // Most lookups ask for a buffer's start, so an entry's first granule gets the first probe.
    place(Table{table_}, slot_for(entry, at), at == range.begin >> level);
  }
  if (entries_on_level_[level]++ == 0) levels_ |= std::uint64_t{1} << level;
}

void Index::erase(const Entry& entry) {
  const Range range = entry.range();
  const unsigned level = level_for(range.size());
  for (std::uint64_t at = range.begin >> level; at <= (range.end - 1) >> level; ++at, --used_) {
    remove(Table{table_}, slot_for(entry, at));
  }
  if (--entries_on_level_[level] == 0) levels_ &= ~(std::uint64_t{1} << level);
}

bool Index::has_room(std::size_t entries) const {
  // A small table is kept sparse, for speed; in a large one, bytes per entry matter more.
  constexpr std::size_t kSmallTable = 65536;
  const std::size_t most = capacity() <= kSmallTable ? capacity() / 4 : capacity() / 10 * 7;
  return used_ + entries * kMostSlotsPerEntry <= most;
}

std::size_t Index::next_bytes() const {
  return current_ + 1 < tables_.size() ? bytes_for(2 * capacity()) : 0;
}

const ZeroPages* Index::grow(ZeroPages& larger) {
  if (next_bytes() == 0 || larger.size() < next_bytes()) return nullptr;
  const Table old{table_};
  const std::uint64_t word =
      reinterpret_cast<std::uint64_t>(larger.as<Slot>()) | (64 - (kFirstTableBits + current_ + 1));
  for (std::size_t at = 0; at <= old.mask(); ++at) {
    if (const std::uint64_t slot = old[at]) place(Table{word}, slot, false);
  }
  table_.store(word, std::memory_order_release);
  tables_[++current_] = std::move(larger);
  return &tables_[current_ - 1];
}

}  // namespace rdmapin::core
