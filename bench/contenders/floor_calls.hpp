#pragma once

#include <rdmapin/rdmapin.h>

// The keys of an address are records[(address - base) >> shift].
struct FloorTable {
  uintptr_t base;
  int shift;
  const rdmapin_keys* records;
};

// The least that any cache does: calls into a shared library that copy an entry's keys into a
// lease, and clear it.
extern "C" {
RDMAPIN_API int floor_acquire(const FloorTable* table, void* address, size_t length,
                              rdmapin_lease* out);
RDMAPIN_API int floor_release(rdmapin_lease* lease);
}
