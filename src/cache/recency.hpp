#pragma once

#include <cstddef>
#include <span>

#include "cache/entry.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// The live entries, as a heap with the least recently used on top. Hits do not reorder it:
// eviction asks the readers about the top entry, and sinks it if it has been used since.
class Recency {
 public:
  std::size_t size() const { return size_; }
  std::span<Entry*> entries() const { return {heap(), size_}; }
  Entry* oldest() const { return size_ != 0 ? heap()[0] : nullptr; }

  // Needs room: see has_room.
  void insert(Entry& entry) { settle(entry, size_++); }
  void erase(const Entry& entry);
  void touch(Entry& entry, std::uint64_t when);

  bool has_room(std::size_t entries) const {
    return (size_ + entries) * sizeof(void*) <= storage_.size();
  }
  std::size_t next_bytes() const { return 2 * storage_.size() + 1; }
  // Swaps its storage for `larger`, unless another thread was quicker.
  void grow(ZeroPages& larger);

 private:
  Entry** heap() const { return storage_.as<Entry*>(); }
  void put(Entry& entry, std::size_t position) const;
  void settle(Entry& entry, std::size_t position) const;

  ZeroPages storage_;
  std::size_t size_ = 0;
};

}  // namespace rdmapin::core
