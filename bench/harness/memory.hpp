#pragma once

#include <cstddef>

namespace rdmapin::bench {

std::size_t page_size();

// Private anonymous memory in base pages. A process's first mapping asks for the same
// address in every contender, since the depth and collisions of an index depend on it.
class Mapping {
 public:
  explicit Mapping(std::size_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::byte* data() const { return data_; }
  // munmap, then mmap at the same address.
  void replace();

 private:
  std::byte* data_;
  std::size_t size_;
};

// Skips unless this user may pin that much.
void need_lockable(std::size_t bytes);

std::size_t resident_anonymous_bytes();

}  // namespace rdmapin::bench
