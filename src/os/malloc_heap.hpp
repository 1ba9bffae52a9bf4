#pragma once

#include "base/range.hpp"

namespace rdmapin::core {

// Whether the mapping is the first heap of the arena from which glibc's malloc serves this thread.
// glibc never unmaps that heap, and shrinks and regrows it only under the arena's lock. False
// whenever there is doubt, and under any other allocator.
bool is_first_heap_of_own_arena(Range mapping);

}  // namespace rdmapin::core
