#include "contenders/floor_calls.hpp"

#include <cerrno>

int floor_acquire(const rdmapin_keys* keys, void* address, size_t length, rdmapin_lease* out) {
  out->first = {address, length, reinterpret_cast<uintptr_t>(address), *keys};
  out->opaque[0] = 1;
  return 0;
}

int floor_release(rdmapin_lease* lease) {
  if (lease->opaque[0] == 0) return -EINVAL;
  // Only what was filled: compilers clear a whole lease with a slow string instruction.
  lease->first = {};
  lease->opaque[0] = 0;
  return 0;
}
