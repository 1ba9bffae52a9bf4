#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "harness/contender.hpp"

namespace rdmapin::bench {

std::vector<std::size_t> allowed_processors();
// Binds the calling thread, and what it starts from then on.
void stay_on(std::span<const std::size_t> processors);
// Binds a new thread to one of the processors that it inherited: its own, while there are enough.
void take_processor(std::size_t thread);

// A thread for each batch repeats it, within one window shared by all. Returns the nanoseconds of
// processor time that a use took.
double time_threads(Contender& contender, std::span<const Uses> batches, double seconds);

}  // namespace rdmapin::bench
