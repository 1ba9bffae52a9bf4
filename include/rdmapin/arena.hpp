// Arenas for C++20, in the manner of rdmapin.hpp. arena.h documents each call.
#ifndef RDMAPIN_ARENA_HPP
#define RDMAPIN_ARENA_HPP

#include <rdmapin/arena.h>

#include <rdmapin/rdmapin.hpp>

namespace rdmapin {
inline namespace v1 {

using ArenaInfo = rdmapin_arena_info;
using ArenaOptions = rdmapin_arena_options;

// Must outlive the leases inside it, and be closed or detached before its cache is destroyed.
class Arena : public detail::Owner<rdmapin_arena, rdmapin_arena_destroy> {
 public:
  // These set options.struct_size themselves.
  static Result<Arena> create(const ArenaOptions& options) { return make(nullptr, options); }
  static Result<Arena> create(Cache& cache, const ArenaOptions& options) {
    if (cache) return make(cache.get(), options);
    // To the C call, an empty cache would mean "register nothing".
    return Result<Arena>::from_call([](Arena&) { return rdmapin_flush(nullptr); });
  }

  Status attach(Cache& cache) {
    return Status::from_code(rdmapin_arena_attach(get(), cache.get()));
  }
  Status detach() { return Status::from_code(rdmapin_arena_detach(get())); }

  Result<ArenaInfo> info() const {
    return Result<ArenaInfo>::from_call([&](ArenaInfo& out) {
      out.struct_size = sizeof out;
      return rdmapin_arena_query(get(), &out);
    });
  }
  // Empty if the arena is.
  std::span<std::byte> bytes() const {
    const Result<ArenaInfo> found = info();
    return {static_cast<std::byte*>(found->addr), found->size};
  }
  Result<Segment> segment(std::uint64_t offset, std::size_t device = 0) const {
    return Result<Segment>::from_call(
        [&](Segment& out) { return rdmapin_arena_segment(get(), device, offset, &out); });
  }

 private:
  static Result<Arena> make(rdmapin_cache* cache, ArenaOptions options) {
    options.struct_size = sizeof options;
    return Result<Arena>::from_call(
        [&](Arena& out) { return rdmapin_arena_create(cache, &options, out.slot()); });
  }
};

}  // namespace v1
}  // namespace rdmapin

#endif
