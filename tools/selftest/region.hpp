// Memory to try the ways on. What goes wrong is thrown as an Outcome.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>

namespace rdmapin::selftest {

using Memory = std::span<std::byte>;

// Room for a window and its alignment, with base pages of up to 64 KiB.
inline constexpr std::size_t kWindowRoom = std::size_t{192} * 1024;

// What a way registers: two pages, so that every way fits a small locked-memory limit.
std::size_t window_bytes();
// The first whole pages of `room`.
Memory window_in(Memory room);

[[noreturn]] void cannot_run(std::string why);
// Both explain a failure by errno: the first for a call that a host may lack or refuse, the second
// for one that must work on cached memory as it does on any other.
void need(bool succeeded, const char* call);
void insist(bool succeeded, const char* call);

// Private anonymous memory, unless the flags say otherwise, exactly there.
void map_at(Memory memory, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1);
void unmap_and_map(Memory memory, int flags = MAP_PRIVATE | MAP_ANONYMOUS);

// Runs on a new thread, waits for it, and passes on what it throws.
void on_new_thread(const std::function<void()>& body);

// Private anonymous memory between inaccessible pages, so that it merges with nothing else.
class Region {
 public:
  explicit Region(std::size_t length = window_bytes(), std::size_t alignment = window_bytes());
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  Memory all() const { return memory_; }
  std::byte* data() const { return memory_.data(); }
  std::size_t size() const { return memory_.size(); }

 private:
  Memory reserved_, memory_;
};

class File {
 public:
  // Takes what `call` returned.
  File(long descriptor, const char* call);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// A window at the end of the brk heap.
class HeapTop {
 public:
  HeapTop();
  ~HeapTop();
  HeapTop(const HeapTop&) = delete;
  HeapTop& operator=(const HeapTop&) = delete;

  Memory window() const { return window_in(room_); }
  // False, and no change, if the allocator has since grown the heap beyond it.
  bool shrink_and_grow() const;

 private:
  bool shrink() const;

  Memory room_;
};

}  // namespace rdmapin::selftest
