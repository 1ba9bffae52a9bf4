#pragma once

#include <rdmapin/rdmapin.h>

#include <algorithm>
#include <cstring>

#include "api/errors.hpp"
#include "cache/cache.hpp"

namespace rdmapin::core {

inline Device* unwrap(rdmapin_device* device) { return reinterpret_cast<Device*>(device); }
inline const Device* unwrap(const rdmapin_device* device) {
  return reinterpret_cast<const Device*>(device);
}
inline Cache* unwrap(rdmapin_cache* cache) { return reinterpret_cast<Cache*>(cache); }

// Runs `body` on a cache that this process may use.
template <class Body>
int with_cache(rdmapin_cache* handle, Body body) {
  return guarded([&] {
    if (handle == nullptr) return fail_null("cache");
    return unwrap(handle)->inherited() ? fail_inherited() : body(*unwrap(handle));
  });
}

// Fills as much of a size-carrying struct as the caller's version of it has.
template <class T>
int copy_out(T value, T* out) {
  if (out == nullptr) return fail_null("out");
  if (out->struct_size <= sizeof value.struct_size) {
    return fail(invalid_argument("struct_size is not set", "set it to the struct's sizeof"));
  }
  value.struct_size = out->struct_size;
  std::memcpy(out, &value, std::min(value.struct_size, sizeof value));
  return 0;
}

// 0 if the range is not null, empty or wrapping.
int check_range(const void* addr, std::size_t length);

int fail_deregistration(int code);

}  // namespace rdmapin::core
