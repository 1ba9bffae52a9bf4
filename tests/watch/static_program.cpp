// Linked with -static, where no library can hook munmap. Reads remapped memory through its key.
#include <rdmapin/rdmapin.h>
#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "transfer/transfer.hpp"

namespace {

constexpr std::size_t kLength = 1 << 16;

void require(bool done, const char* step) {
  if (done) return;
  std::printf("%s failed: %s\n", step, rdmapin_last_error()->message);
  std::exit(1);
}

bool key_shows_memory(rdmapin_cache* cache, rdmapin::transfer::Mover& mover, const void* memory) {
  rdmapin_lease lease;
  std::array<std::byte, kLength> seen{};
  require(rdmapin_acquire(cache, memory, kLength, RDMAPIN_REMOTE_READ, &lease) == 0, "acquire");
  require(mover.read(lease.first, seen) == 0, "read");
  require(rdmapin_release(&lease) == 0, "release");
  return std::memcmp(seen.data(), memory, kLength) == 0;
}

}  // namespace

int main() {
  rdmapin_device* device = nullptr;
  rdmapin_cache* cache = nullptr;
  require(rdmapin_device_open("io_uring", &device) == 0, "open");
  require(rdmapin_cache_create(&device, 1, nullptr, &cache) == 0, "create");
  const auto mover = rdmapin::transfer::open_mover(device);
  require(mover != nullptr, "open_mover");

  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS;
  // The rest of this area keeps other mappings out of the way, whichever end the kernel fills from.
  auto* area = static_cast<char*>(mmap(nullptr, 1 << 28, PROT_NONE, kFlags, -1, 0));
  require(area != MAP_FAILED && munmap(area, 1 << 28) == 0, "reserve");
  char* const memory = area + (1 << 27);

  int fresh = 0;
  for (int round = 1; round <= 5; ++round) {
    require(mmap(memory, kLength, PROT_READ | PROT_WRITE, kFlags | MAP_FIXED_NOREPLACE, -1, 0) ==
                memory,
            "mmap");
    std::memset(memory, round, kLength);
    for (int use = 0; use < 2; ++use) fresh += key_shows_memory(cache, *mover, memory) ? 1 : 0;
    require(munmap(memory, kLength) == 0, "munmap");
  }

  rdmapin_stats stats{.struct_size = sizeof stats};
  require(rdmapin_cache_stats(cache, &stats) == 0, "stats");
  std::printf("%d of 10 fresh, %d hits\n", fresh, static_cast<int>(stats.hits));
}
