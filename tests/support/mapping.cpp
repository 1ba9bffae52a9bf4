#include "support/mapping.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>

namespace rdmapin::test {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// The kernel fills the highest gap first. A large one above each mapping draws other threads'
// mappings away from the holes that tests make.
constexpr std::size_t kGapAbove = std::size_t{256} << 20;

void require(bool done, const char* call) {
  if (!done) throw std::system_error{errno, std::generic_category(), call};
}

void map_at(Memory memory, int flags) {
  void* const got = mmap(memory.data(), memory.size(), kReadWrite, flags | MAP_ANONYMOUS, -1, 0);
  require(got == memory.data(), "mmap");
  // io_uring charges a huge page in full. A kernel without them refuses the advice, harmlessly.
  madvise(memory.data(), memory.size(), MADV_NOHUGEPAGE);
}

}  // namespace

std::size_t pages(std::size_t count) { return count * static_cast<std::size_t>(getpagesize()); }

std::vector<std::byte> pattern(std::size_t length, std::uint32_t seed) {
  std::vector<std::byte> bytes(length);
  fill(bytes, seed);
  return bytes;
}

void fill(Memory memory, std::uint32_t seed) {
  std::minstd_rand random{seed};
  std::ranges::generate(memory, [&] { return static_cast<std::byte>(random() >> 8); });
}

Mapping::Mapping(std::size_t length, int sharing) : sharing_(sharing) {
  if (length % pages(1) != 0) throw std::invalid_argument{"a Mapping takes whole pages"};
  const std::size_t guarded = length + pages(2);
  void* const area = mmap(nullptr, guarded + kGapAbove, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(area != MAP_FAILED, "mmap");
  auto* const start = static_cast<std::byte*>(area);
  unmap({start + guarded, kGapAbove});
  memory_ = {start + pages(1), length};
  map_at(memory_, sharing_ | MAP_FIXED);
}

Mapping::~Mapping() { munmap(data() - pages(1), size() + pages(2)); }

Memory Mapping::bytes(std::size_t offset, std::size_t length) const {
  if (offset > size() || length > size() - offset) throw std::out_of_range{"outside the Mapping"};
  return memory_.subspan(offset, length);
}

Memory Mapping::page(std::size_t first, std::size_t count) const {
  return bytes(pages(first), pages(count));
}

void Mapping::replace(Memory part) const {
  unmap(part);
  map_at(part, sharing_ | MAP_FIXED_NOREPLACE);
}

void Mapping::replace_without_libc() const {
  require(syscall(SYS_munmap, data(), size()) == 0, "munmap");
  const long flags = sharing_ | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
  require(syscall(SYS_mmap, data(), size(), long{kReadWrite}, flags, -1L, 0L) != -1, "mmap");
}

void unmap(Memory memory) { require(munmap(memory.data(), memory.size()) == 0, "munmap"); }

void protect(Memory memory, int protection) {
  require(mprotect(memory.data(), memory.size(), protection) == 0, "mprotect");
}

std::uint64_t kernel_pinned_bytes() {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word;) {
    if (std::uint64_t kib = 0; word == "VmPin:" && status >> kib) return kib * 1024;
  }
  throw std::runtime_error{"/proc/self/status has no VmPin"};
}

}  // namespace rdmapin::test
