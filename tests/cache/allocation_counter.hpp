#pragma once

#include <cstddef>
#include <functional>

namespace rdmapin::test {

// How often this thread calls the allocator while it runs the function.
std::size_t count_allocations(const std::function<void()>& measured);

}  // namespace rdmapin::test
