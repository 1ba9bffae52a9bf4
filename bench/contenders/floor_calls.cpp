#include "contenders/floor_calls.hpp"

#include <cerrno>

int floor_acquire(const FloorTable* table, void* address, size_t length, rdmapin_lease* out) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  out->first = {address, length, at, table->records[(at - table->base) >> table->shift]};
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
