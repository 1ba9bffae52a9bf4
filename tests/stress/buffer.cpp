#include "stress/buffer.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <system_error>

namespace rdmapin::test {
namespace {

void require(bool done, const char* call) {
  if (!done) throw std::system_error{errno, std::generic_category(), call};
}

void* map_pages(void* at, std::size_t length, int flags) {
  void* const start =
      mmap(at, length, PROT_READ | PROT_WRITE, flags | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, "mmap");
  return start;
}

}  // namespace

void stamp(Memory memory) {
  static std::atomic<std::uint64_t> stamps = 1;
  const std::uint64_t word = stamps.fetch_add(1, std::memory_order_relaxed);
  std::memcpy(memory.data(), &word, std::min(sizeof word, memory.size()));
  for (std::size_t done = sizeof word; done < memory.size(); done *= 2) {
    std::memcpy(&memory[done], memory.data(), std::min(done, memory.size() - done));
  }
}

void Buffer::adopt(void* start, std::size_t length, bool mapped) {
  memory_ = {static_cast<std::byte*>(start), length};
  mapped_ = mapped;
  stamp(memory_);
}

void Buffer::drop() {
  if (mapped_) {
    munmap(memory_.data(), memory_.size());
  } else {
    std::free(memory_.data());
  }
  memory_ = {};
  mapped_ = false;
}

void Buffer::map(std::size_t length) {
  drop();
  adopt(map_pages(nullptr, length, 0), length, true);
}

void Buffer::allocate(std::size_t length) {
  drop();
  void* const start = std::malloc(length);
  require(start != nullptr, "malloc");
  adopt(start, length, false);
}

// Sanitizers do not follow mremap, so a buffer grows into a place that they saw being mapped.
void Buffer::remap(std::size_t length) {
  void* const start = length < memory_.size()
                          ? mremap(memory_.data(), memory_.size(), length, 0)
                          : mremap(memory_.data(), memory_.size(), length,
                                   MREMAP_MAYMOVE | MREMAP_FIXED, map_pages(nullptr, length, 0));
  require(start != MAP_FAILED, "mremap");
  adopt(start, length, true);
}

void Buffer::map_over(Memory part) {
  map_pages(part.data(), part.size(), MAP_FIXED);
  stamp(memory_);
}

void Buffer::advise(Memory part, int advice) {
  require(madvise(part.data(), part.size(), advice) == 0, "madvise");
  stamp(memory_);
}

}  // namespace rdmapin::test
