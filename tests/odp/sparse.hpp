#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "support/mapping.hpp"

namespace rdmapin::test {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;
inline constexpr std::size_t kGibibyte = std::size_t{1} << 30;

// Address space that may exceed the machine's memory, as long as little of it is touched.
class SparseMapping {
 public:
  explicit SparseMapping(std::size_t length) {
    void* const start = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::system_error{errno, std::generic_category(), "mmap"};
    memory_ = {static_cast<std::byte*>(start), length};
  }
  ~SparseMapping() { munmap(memory_.data(), memory_.size()); }
  SparseMapping(const SparseMapping&) = delete;
  SparseMapping& operator=(const SparseMapping&) = delete;

  Memory all() const { return memory_; }

 private:
  Memory memory_;
};

}  // namespace rdmapin::test
