#pragma once

#include <rdmapin/arena.h>

#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {

inline constexpr std::uint64_t kMiB = 1 << 20;
inline constexpr std::uint64_t kGiB = 1 << 30;

// The outcome of rdmapin_arena_create, and the owner of what it made.
class MadeArena {
 public:
  MadeArena(rdmapin_cache* cache, rdmapin_arena_options options) {
    options.struct_size = sizeof options;
    code_ = rdmapin_arena_create(cache, &options, &arena_);
  }
  MadeArena(const MadeArena&) = delete;
  MadeArena& operator=(const MadeArena&) = delete;
  ~MadeArena() { EXPECT_TRUE(arena_ == nullptr || succeeded(rdmapin_arena_destroy(arena_))); }

  int code() const { return code_; }
  rdmapin_arena* get() const { return arena_; }
  // Throws if there is no arena.
  rdmapin_arena_info info() const {
    must(code_);
    rdmapin_arena_info info{.struct_size = sizeof info};
    must(rdmapin_arena_query(arena_, &info));
    return info;
  }
  Memory memory() const { return {static_cast<std::byte*>(info().addr), info().size}; }
  // "cause: message" of the first time that these pages were passed over.
  std::string why_not(std::uint32_t pages) const {
    for (const auto& step : std::span{info().passed_over, info().passed_over_count}) {
      if (step.pages == pages) return std::string{step.why.cause}.append(": ") + step.why.message;
    }
    return "";
  }

 private:
  rdmapin_arena* arena_ = nullptr;
  int code_ = 0;
};

inline OwnedDevice open_named(const char* name) {
  rdmapin_device* device = nullptr;
  must(rdmapin_device_open(name, &device));
  return OwnedDevice{device};
}

// For a call that must be refused before it touches memory.
inline int must_not_start(void* /*user*/, std::uint32_t /*step*/, std::uint64_t /*done*/,
                          std::uint64_t /*total*/) {
  ADD_FAILURE() << "work began";
  return 1;
}

}  // namespace rdmapin::test
