// Stands for a transport module that a runtime loads and unloads.
#include <rdmapin/rdmapin.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "transfer/transfer.hpp"

namespace {

int read_back(rdmapin_device* device, rdmapin_cache* cache, std::span<std::byte> memory) {
  const auto mover = rdmapin::transfer::open_mover(device);
  if (!mover) return -EIO;
  rdmapin_lease lease{};
  int result = rdmapin_acquire(cache, memory.data(), memory.size(), RDMAPIN_REMOTE_READ, &lease);
  if (result != 0) return result;
  std::vector<std::byte> seen(memory.size());
  result = mover->read(lease.first, seen);
  rdmapin_release(&lease);
  return result == 0 && !std::ranges::equal(seen, memory) ? -ESTALE : result;
}

}  // namespace

// Returns 0, a negative errno, or 1 if there is no such device.
extern "C" __attribute__((visibility("default"))) int transfer_once(const char* device_name,
                                                                    std::byte* data,
                                                                    std::size_t length) {
  rdmapin_device* device = nullptr;
  if (rdmapin_device_open(device_name, &device) != 0) return 1;
  rdmapin_cache* cache = nullptr;
  int result = rdmapin_cache_create(&device, 1, nullptr, &cache);
  if (result == 0) {
    result = read_back(device, cache, {data, length});
    result = std::min(result, rdmapin_cache_destroy(cache));
  }
  return std::min(result, rdmapin_device_close(device));
}
