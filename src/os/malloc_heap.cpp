#include "os/malloc_heap.hpp"

#include <cstdlib>

#include "base/units.hpp"
#include "os/descriptor.hpp"

namespace rdmapin::core {
namespace {

// The size and alignment of the address space that glibc reserves for a heap.
constexpr std::uint64_t kHeapReservation = 64 * kMiB;

// The start of glibc's heap_info. In an arena's first heap, the arena itself comes right after it.
struct HeapHeader {
  std::uint64_t arena, previous_heap, bytes, accessible_bytes;
};

bool serves_this_thread(Range mapping) {
  // Too large for the thread's cache of blocks, which holds other arenas' too.
  void* const block = std::malloc(2048);
  const bool inside = mapping.contains(reinterpret_cast<std::uint64_t>(block));
  std::free(block);
  return inside;
}

}  // namespace

bool is_first_heap_of_own_arena(Range mapping) {
  if (mapping.begin % kHeapReservation != 0 || mapping.size() > kHeapReservation) return false;
  if (!serves_this_thread(mapping)) return false;
  // Through the kernel, since another thread may unmap these bytes if they are not what they seem.
  const Descriptor memory = Descriptor::open_for_reading("/proc/self/mem");
  HeapHeader header{};
  if (raw_syscall(SYS_pread64, memory.get(), &header, sizeof header, mapping.begin) !=
      sizeof header) {
    return false;
  }
  const std::uint64_t header_bytes = header.arena - mapping.begin;  // 48 from glibc 2.35
  // A mapping that is longer than the heap has merged with another, which may go.
  return (header_bytes == 32 || header_bytes == 48) && header.previous_heap == 0 &&
         header.bytes != 0 && header.bytes <= header.accessible_bytes &&
         header.accessible_bytes <= kHeapReservation && mapping.size() <= header.accessible_bytes;
}

}  // namespace rdmapin::core
