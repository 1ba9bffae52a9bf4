#include <fmt/core.h>
#include <rdmapin/pool.h>

#include "api/arenas.hpp"
#include "api/handles.hpp"
#include "memory/pool.hpp"

using namespace rdmapin::core;

namespace {

constexpr std::uint32_t kPoolFlags = RDMAPIN_POOL_RECEIVER;

Pool* pool_of(rdmapin_pool* handle) { return reinterpret_cast<Pool*>(handle); }
const Pool* pool_of(const rdmapin_pool* handle) { return reinterpret_cast<const Pool*>(handle); }

int outcome(std::optional<Error> error) { return error ? fail(*std::move(error)) : 0; }

// Runs `body` on a pool that this process may use.
template <class Handle, class Body>
int with_pool(Handle* handle, Body body) {
  return guarded([&] {
    if (handle == nullptr) return fail_null("pool");
    return pool_of(handle)->inherited() ? fail_inherited() : body(*pool_of(handle));
  });
}

// The caller's version of the struct, as ours.
Result<rdmapin_pool_options> read_options(const rdmapin_pool_options& given) {
  rdmapin_pool_options options{};
  if (given.struct_size < offsetof(rdmapin_pool_options, max_buffers) ||
      given.struct_size > base_page().bytes()) {
    return invalid_argument("struct_size is not set", "set it to the struct's sizeof");
  }
  const auto* const bytes = reinterpret_cast<const unsigned char*>(&given);
  const std::size_t known = std::min(given.struct_size, sizeof options);
  if (std::any_of(bytes + known, bytes + given.struct_size, [](auto byte) { return byte != 0; })) {
    return invalid_argument("the options set a field that this library does not have",
                            "upgrade rdmapin, or leave the newer fields zero");
  }
  std::memcpy(&options, &given, known);
  return options;
}

int get_checked(rdmapin_pool* pool, uint32_t flags, std::optional<uint64_t> timeout_ns,
                rdmapin_segment* out) {
  if (out != nullptr) *out = {};
  return with_pool(pool, [&](Pool& self) {
    if (out == nullptr) return fail_null("out");
    if (const std::uint32_t unknown = flags & ~kPoolFlags) {
      return fail(invalid_argument(fmt::format("unknown flags {:#x}", unknown),
                                   "pass 0 or RDMAPIN_POOL_RECEIVER; rights go in the options"));
    }
    return outcome(self.get((flags & RDMAPIN_POOL_RECEIVER) != 0, timeout_ns, *out));
  });
}

[[gnu::noinline]] int get_slowly(rdmapin_pool* pool, uint32_t flags, rdmapin_segment* out) {
  return get_checked(pool, flags, std::nullopt, out);
}

[[gnu::noinline]] int put_slowly(rdmapin_pool* pool, const void* addr) {
  return with_pool(pool, [&](Pool& self) {
    return addr == nullptr ? fail_null("addr") : outcome(self.put(addr));
  });
}

[[gnu::always_inline]] inline bool try_get(rdmapin_pool* pool, uint32_t flags,
                                           rdmapin_segment* out) {
  if (pool == nullptr || out == nullptr || (flags & ~kPoolFlags) != 0) [[unlikely]] {
    return false;
  }
  return pool_of(pool)->try_get(*out);
}

}  // namespace

int rdmapin_pool_create(rdmapin_cache* cache, const rdmapin_pool_options* options,
                        rdmapin_pool** out) {
  if (out != nullptr) *out = nullptr;
  return with_cache(cache, [&](Cache& self) {
    if (options == nullptr || out == nullptr) return fail_null(out == nullptr ? "out" : "options");
    const auto ours = read_options(*options);
    if (!ours) return fail(ours.error());
    auto pool = Pool::create(self, *ours, kArenaExplainer);
    if (!pool) return fail(pool.error());
    *out = reinterpret_cast<rdmapin_pool*>(pool->release());
    return 0;
  });
}

int rdmapin_pool_detach(rdmapin_pool* pool) {
  return with_pool(pool, [](Pool& self) { return outcome(self.detach()); });
}

int rdmapin_pool_destroy(rdmapin_pool* pool) {
  return with_pool(pool, [](Pool& self) {
    if (const int code = outcome(self.close())) return code;
    delete &self;
    return 0;
  });
}

int rdmapin_pool_get(rdmapin_pool* pool, uint32_t flags, rdmapin_segment* out) {
  return try_get(pool, flags, out) ? 0 : get_slowly(pool, flags, out);
}

int rdmapin_pool_wait(rdmapin_pool* pool, uint32_t flags, uint64_t timeout_ns,
                      rdmapin_segment* out) {
  return try_get(pool, flags, out) ? 0 : get_checked(pool, flags, timeout_ns, out);
}

int rdmapin_pool_put(rdmapin_pool* pool, const void* addr) {
  if (pool != nullptr && pool_of(pool)->try_put(addr)) [[likely]] {
    return 0;
  }
  return put_slowly(pool, addr);
}

int rdmapin_pool_segment(const rdmapin_pool* pool, const void* addr, size_t device,
                         rdmapin_segment* out) {
  return with_pool(pool, [&](const Pool& self) {
    return out == nullptr ? fail_null("out") : outcome(self.segment(addr, device, *out));
  });
}

int rdmapin_pool_contains(const rdmapin_pool* pool, const void* addr) {
  return pool != nullptr && pool_of(pool)->contains(addr) ? 1 : 0;
}

int rdmapin_pool_query(rdmapin_pool* pool, rdmapin_pool_stats* out) {
  return with_pool(pool, [&](Pool& self) { return copy_out(self.stats(), out); });
}
