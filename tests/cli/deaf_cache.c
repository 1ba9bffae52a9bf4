/* A preload that breaks the library: a cache with default settings hears of no unmap. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdmapin/rdmapin.h>

int rdmapin_cache_create(rdmapin_device* const* devices, size_t count, const char* settings,
                         rdmapin_cache** out) {
  __typeof__(rdmapin_cache_create)* create = dlsym(RTLD_NEXT, "rdmapin_cache_create");
  return create(devices, count, settings == NULL ? "watch=manual" : settings, out);
}
