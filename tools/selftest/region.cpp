#include "selftest/region.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>

#include "selftest/selftest.hpp"

namespace rdmapin::selftest {
namespace {

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Memory from_next_multiple(Memory memory, std::size_t alignment) {
  return memory.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % alignment);
}

std::string with_errno(const char* call) {
  const std::string reason = std::generic_category().message(errno);
  return std::string{call}.append(": ").append(reason);
}

bool is_address(void* result) { return reinterpret_cast<std::intptr_t>(result) != -1; }

}  // namespace

std::size_t window_bytes() { return 2 * page_bytes(); }

Memory window_in(Memory room) {
  return from_next_multiple(room, page_bytes()).first(window_bytes());
}

void cannot_run(std::string why) { throw Outcome{Verdict::not_run, std::move(why)}; }

void need(bool succeeded, const char* call) {
  if (!succeeded) cannot_run(with_errno(call));
}

void insist(bool succeeded, const char* call) {
  if (!succeeded) throw Outcome{Verdict::failed, with_errno(call)};
}

void map_at(Memory memory, int flags, int file) {
  need(mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) !=
           MAP_FAILED,
       (flags & MAP_HUGETLB) != 0 ? "mmap of reserved huge pages" : "mmap");
}

void unmap_and_map(Memory memory, int flags) {
  insist(munmap(memory.data(), memory.size()) == 0, "munmap");
  map_at(memory, flags);
}

void on_new_thread(const std::function<void()>& body) {
  std::exception_ptr thrown;
  std::thread{[&] {
    try {
      body();
    } catch (...) {
      thrown = std::current_exception();
    }
  }}.join();
  if (thrown) std::rethrow_exception(thrown);
}

Region::Region(std::size_t length, std::size_t alignment) {
  const std::size_t total = length + 3 * alignment;
  void* start = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  need(start != MAP_FAILED, "mmap");
  reserved_ = {static_cast<std::byte*>(start), total};
  memory_ = from_next_multiple(reserved_.subspan(alignment), alignment).first(length);
  if (mprotect(data(), size(), PROT_READ | PROT_WRITE) != 0) {
    munmap(start, total);
    need(false, "mprotect");
  }
}

Region::~Region() { munmap(reserved_.data(), reserved_.size()); }

File::File(long descriptor, const char* call) : descriptor_(static_cast<int>(descriptor)) {
  need(descriptor >= 0, call);
}

File::~File() { close(descriptor_); }

HeapTop::HeapTop() {
  void* start = sbrk(kWindowRoom);
  need(is_address(start), "sbrk");
  room_ = {static_cast<std::byte*>(start), kWindowRoom};
}

HeapTop::~HeapTop() { shrink(); }

bool HeapTop::shrink() const {
  return sbrk(0) == room_.data() + room_.size() &&
         is_address(sbrk(-static_cast<std::intptr_t>(kWindowRoom)));
}

bool HeapTop::shrink_and_grow() const {
  if (!shrink()) return false;
  insist(sbrk(kWindowRoom) == room_.data(), "sbrk");
  return true;
}

}  // namespace rdmapin::selftest
