// The model's random choices, all from one seed.
#pragma once

#include <rdmapin/rdmapin.h>

#include <array>
#include <random>

#include "model/reference.hpp"

namespace rdmapin::test {

inline constexpr std::uint32_t kRemote =
    RDMAPIN_REMOTE_READ | RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_ATOMIC;
inline constexpr std::uint32_t kAccess = kRemote | RDMAPIN_LOCAL_WRITE;
inline constexpr std::uint32_t kRelaxed = RDMAPIN_RELAXED_ORDERING;

struct Request {
  Memory memory;
  std::uint32_t flags;

  bool has(std::uint32_t flag) const { return (flags & flag) != 0; }
};

class Choices {
 public:
  Choices(Memory all, std::uint64_t seed) : all_(all), random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  Memory some_pages() {
    const std::size_t count = 1 + below(one_in(4) ? 10 : 3);
    return all_.subspan(pages(below(Reference::kPages - count + 1)), pages(count));
  }

  Memory some_bytes() {
    const Memory whole = some_pages();
    if (one_in(2)) return whole;
    const std::size_t offset = below(pages(1));
    return whole.subspan(offset, 1 + below(whole.size() - offset));
  }

  // Often an earlier one again, or there would be few hits.
  Request some_request() {
    Request request{some_bytes(), static_cast<std::uint32_t>(random_() & kAccess)};
    if (one_in(6)) request.flags |= kRelaxed;
    Request& earlier = recent_[below(recent_.size())];
    if (earlier.memory.empty() || one_in(3)) earlier = request;
    request.memory = earlier.memory;
    if (!one_in(4)) request.flags = earlier.flags;
    if (one_in(2)) request.flags |= RDMAPIN_SPLIT;
    if (one_in(5)) request.flags |= one_in(2) ? RDMAPIN_EXACT : RDMAPIN_CACHED_ONLY;
    return request;
  }

 private:
  const Memory all_;
  std::mt19937_64 random_;
  std::array<Request, 6> recent_{};
};

}  // namespace rdmapin::test
