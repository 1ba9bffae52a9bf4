#pragma once

#include <chrono>

#include "cache/cache.hpp"

namespace rdmapin::core {

// One attempt to register a request, as it passes from step to step.
struct Cache::Miss {
  static constexpr const char* kUnsettled = "another thread was still unmapping memory";

  Reader& reader;
  Range wanted;
  std::uint32_t flags;
  Settled settled;
  const char* uncached_reason = nullptr;

  const JobRunner* runner = nullptr;  // only for a resident entry
  Layout layout;
  Rights ceiling;
  std::unique_ptr<KeyTable> table;
  Hold* hold = nullptr;
  Entry* entry = nullptr;
  bool stable = false;
  bool upgrade = false;
  bool passed_over = false;
  bool unusable = false;
  std::optional<std::chrono::steady_clock::time_point> waiting_until;

  // Old kernels credit an io_uring pin some time after it is dropped. The wait has its own bound,
  // since each rollback of this miss starts that time again.
  bool may_wait_for(const Device& device) {
    const auto now = std::chrono::steady_clock::now();
    if (!waiting_until) waiting_until = now + device.traits().unpin_delay;
    return now < *waiting_until && device.still_unpinning();
  }

  bool resident() const { return runner != nullptr; }
  bool exact() const { return (flags & RDMAPIN_EXACT) != 0; }
  bool shareable() const { return !exact() && uncached_reason == nullptr; }
};

}  // namespace rdmapin::core
