#include "api/arenas.hpp"

#include <cstddef>

#include "api/handles.hpp"
#include "api/refusals.hpp"
#include "diagnose/huge_pages.hpp"

namespace rdmapin::core {

const Explainer kArenaExplainer{explain_refusal, explain_shortage};

}  // namespace rdmapin::core

using namespace rdmapin::core;

namespace {

Arena* arena_of(rdmapin_arena* arena) { return reinterpret_cast<Arena*>(arena); }
const Arena* arena_of(const rdmapin_arena* arena) { return reinterpret_cast<const Arena*>(arena); }

template <class Handle, class Body>
int with_arena(Handle* handle, Body body) {
  return with_object(arena_of(handle), "arena", body);
}

}  // namespace

int rdmapin_arena_create(rdmapin_cache* cache, const rdmapin_arena_options* options,
                         rdmapin_arena** out) {
  return guarded([&] {
    if (out == nullptr) return fail_null("out");
    *out = nullptr;
    if (cache != nullptr && unwrap(cache)->inherited()) return fail_inherited();
    if (options == nullptr)
      return fail(invalid_argument("options is NULL", "pass the arena's options"));
    rdmapin_arena_options known;
    if (const int code = copy_in(*options, offsetof(rdmapin_arena_options, min_size), known))
      return code;
    auto arena = Arena::create(unwrap(cache), known, kArenaExplainer);
    if (!arena) return fail(arena.error());
    *out = reinterpret_cast<rdmapin_arena*>(arena->release());
    return 0;
  });
}

int rdmapin_arena_attach(rdmapin_arena* arena, rdmapin_cache* cache) {
  return with_arena(arena, [&](Arena& self) {
    return with_cache(cache, [&](Cache& target) { return code_of(self.attach(target)); });
  });
}

int rdmapin_arena_detach(rdmapin_arena* arena) {
  return with_arena(arena, [](Arena& self) { return code_of(self.detach()); });
}

int rdmapin_arena_segment(const rdmapin_arena* arena, size_t device, uint64_t offset,
                          rdmapin_segment* out) {
  return with_arena(arena, [&](const Arena& self) {
    if (out == nullptr) return fail_null("out");
    const Result<rdmapin_segment> segment = self.segment(device, offset);
    if (!segment) return fail(segment.error());
    *out = *segment;
    return 0;
  });
}

int rdmapin_arena_query(const rdmapin_arena* arena, rdmapin_arena_info* out) {
  return with_arena(arena, [&](const Arena& self) { return copy_out(self.info(), out); });
}

int rdmapin_arena_destroy(rdmapin_arena* arena) {
  return guarded([&] {
    Arena* const self = arena_of(arena);
    if (self == nullptr) return fail_null("arena");
    if (!self->inherited()) {
      if (const int code = code_of(self->detach())) return code;
    }
    delete self;
    return 0;
  });
}
