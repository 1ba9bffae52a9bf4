#pragma once

#include <rdmapin/rdmapin.h>

// The cost of the interface alone: calls into a shared library that fill and clear a lease.
extern "C" {
RDMAPIN_API int floor_acquire(const rdmapin_keys* keys, void* address, size_t length,
                              rdmapin_lease* out);
RDMAPIN_API int floor_release(rdmapin_lease* lease);
}
