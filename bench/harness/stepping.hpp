#pragma once

#include <cstddef>
#include <functional>

namespace rdmapin::bench {

struct Steps {
  std::size_t instructions;  // outside the kernel
  std::size_t system_calls;
};

// Runs `work` one instruction at a time. Valgrind would count faster, but has no userfaultfd.
Steps count_steps(const std::function<void()>& work);

}  // namespace rdmapin::bench
