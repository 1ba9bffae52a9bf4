#pragma once

#include "base/range.hpp"

namespace rdmapin::core {

// Whether libibverbs keeps registered pages out of forked children. Ask only just before a
// registration: like one, asking makes a later ibv_fork_init fail, and so the answer is final.
bool fork_protection_is_on();

// libibverbs protects base pages, which the kernel refuses inside a reserved huge page. After that
// failure its counts are wrong, and later registrations succeed with no protection. A shield covers
// the whole backing pages first, so that libibverbs has nothing left to fail at.
class ForkShield {
 public:
  ForkShield() = default;
  ForkShield(const ForkShield&) = delete;
  ForkShield& operator=(const ForkShield&) = delete;
  ~ForkShield();

  // Once only. 0 or a negative errno.
  int cover(Range range);

 private:
  Range covered_;
};

}  // namespace rdmapin::core
