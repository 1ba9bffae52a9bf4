#pragma once

#include <memory>
#include <vector>

#include "memory/address_space.hpp"
#include "memory/arena.hpp"
#include "memory/attachment.hpp"
#include "memory/placement.hpp"
#include "os/backing_pages.hpp"

namespace rdmapin::core {

struct PassedOver {
  std::uint64_t size = 0;
  std::uint32_t pages = 0;
  Error why;
};

// What an arena really got.
struct Grant {
  AddressSpace space;  // empty around the caller's memory
  Range usable;
  Range registered;  // the same, with its padding
  BackingPages backing{base_page()};
  bool assumed = false;
  unsigned threads = 0;
  Placement placement;
  std::vector<PassedOver> passed_over;
  // These point into passed_over.
  std::vector<rdmapin_arena_step> steps;
  std::unique_ptr<Attachment> attachment;
};

// Tries kinds of page, then smaller sizes, until one can be had and registered. The options are
// valid, and `cache` may be null. Nothing can throw once the attachment exists.
Result<Grant> obtain_grant(Cache* cache, const rdmapin_arena_options& options,
                           const Explainer& explainer);

}  // namespace rdmapin::core
