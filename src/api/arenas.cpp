#include "api/arenas.hpp"

#include <fmt/core.h>

#include <cstddef>

#include "api/handles.hpp"
#include "api/refusals.hpp"
#include "diagnose/huge_pages.hpp"

namespace rdmapin::core {

const Explainer kArenaExplainer{explain_refusal, explain_shortage};

Result<rdmapin_arena_options> read_arena_options(const rdmapin_arena_options* options) {
  constexpr std::size_t kLargestBelievable = 4096;
  if (options == nullptr) return invalid_argument("options is NULL", "pass the arena's options");
  const std::size_t size = options->struct_size;
  if (size < offsetof(rdmapin_arena_options, min_size) || size > kLargestBelievable) {
    return invalid_argument("struct_size is not set", "set it to the struct's sizeof");
  }
  rdmapin_arena_options known{};
  const std::span bytes{reinterpret_cast<const unsigned char*>(options), size};
  const auto newer = bytes.subspan(std::min(size, sizeof known));
  if (std::any_of(newer.begin(), newer.end(), [](unsigned char byte) { return byte != 0; })) {
    return invalid_argument(
        fmt::format("the options set a field that rdmapin {} does not have", rdmapin_version()),
        "run with the library that the program was built for");
  }
  std::memcpy(&known, options, size - newer.size());
  return known;
}

}  // namespace rdmapin::core

using namespace rdmapin::core;

namespace {

Arena* arena_of(rdmapin_arena* arena) { return reinterpret_cast<Arena*>(arena); }
const Arena* arena_of(const rdmapin_arena* arena) { return reinterpret_cast<const Arena*>(arena); }

// Runs `body` on an arena that this process may use.
template <class Handle, class Body>
int with_arena(Handle* handle, Body body) {
  return guarded([&] {
    if (handle == nullptr) return fail_null("arena");
    return arena_of(handle)->inherited() ? fail_inherited() : body(*arena_of(handle));
  });
}

int code_of(std::optional<Error> error) { return error ? fail(std::move(*error)) : 0; }

}  // namespace

int rdmapin_arena_create(rdmapin_cache* cache, const rdmapin_arena_options* options,
                         rdmapin_arena** out) {
  return guarded([&] {
    if (out == nullptr) return fail_null("out");
    *out = nullptr;
    if (cache != nullptr && unwrap(cache)->inherited()) return fail_inherited();
    const Result<rdmapin_arena_options> known = read_arena_options(options);
    if (!known) return fail(known.error());
    auto arena = Arena::create(unwrap(cache), *known, kArenaExplainer);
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
