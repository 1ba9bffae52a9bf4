#pragma once

#include "base/range.hpp"
#include "memory/workers.hpp"

namespace rdmapin::core {

struct Faulted {
  int code = 0;  // -ECANCELED; -EFAULT where a touch would have raised SIGBUS; or another errno
  unsigned threads = 0;
};

// Gives every page of the range its memory, changes no byte, and never raises a signal. `page` is
// what one fault is sure to bring in.
Faulted fault_in(Range pages, PageSize page, bool for_writing, const Workers& workers);

}  // namespace rdmapin::core
