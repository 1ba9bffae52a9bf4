#pragma once

#include <cstddef>

#include "support/mapping.hpp"

namespace rdmapin::test {

// Gives the memory contents that no memory has had before.
void stamp(Memory memory);

// Memory that comes and goes in the ways a program's does. Each change stamps what is there
// afterwards, so a key to the old pages reads other bytes. Failures throw.
class Buffer {
 public:
  Buffer() = default;
  ~Buffer() { drop(); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Memory all() const { return memory_; }
  bool mapped() const { return mapped_; }

  void drop();
  // These two drop the old memory first.
  void map(std::size_t length);
  void allocate(std::size_t length);
  // These need a mapped buffer, and whole pages.
  void remap(std::size_t length);
  void map_over(Memory part);
  void advise(Memory part, int advice);

 private:
  void adopt(void* start, std::size_t length, bool mapped);

  Memory memory_;
  bool mapped_ = false;
};

}  // namespace rdmapin::test
