#include "cache/recency.hpp"

#include <algorithm>

namespace rdmapin::core {

void Recency::put(Entry& entry, std::size_t position) const {
  heap()[position] = &entry;
  entry.heap_position = static_cast<std::uint32_t>(position);
}

void Recency::settle(Entry& entry, std::size_t position) const {
  Entry** const items = heap();
  while (position > 0 && items[(position - 1) / 2]->last_use > entry.last_use) {
    put(*items[(position - 1) / 2], position);
    position = (position - 1) / 2;
  }
  for (std::size_t child = 2 * position + 1; child < size_; child = 2 * position + 1) {
    if (child + 1 < size_ && items[child + 1]->last_use < items[child]->last_use) ++child;
    if (items[child]->last_use >= entry.last_use) break;
    put(*items[child], position);
    position = child;
  }
  put(entry, position);
}

void Recency::erase(const Entry& entry) {
  Entry& last = *heap()[--size_];
  if (&last != &entry) settle(last, entry.heap_position);
}

void Recency::touch(Entry& entry, std::uint64_t when) {
  entry.last_use = when;
  settle(entry, entry.heap_position);
}

void Recency::grow(ZeroPages& larger) {
  if (larger.size() <= storage_.size()) return;
  std::copy_n(heap(), size_, larger.as<Entry*>());
  std::swap(storage_, larger);
}

}  // namespace rdmapin::core
