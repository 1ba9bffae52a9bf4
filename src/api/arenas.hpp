#pragma once

#include "memory/arena.hpp"

namespace rdmapin::core {

extern const Explainer kArenaExplainer;

// The caller's version of the struct, widened to ours.
Result<rdmapin_arena_options> read_arena_options(const rdmapin_arena_options* options);

}  // namespace rdmapin::core
