#pragma once

#include "memory/arena.hpp"

namespace rdmapin::core {

extern const Explainer kArenaExplainer;

}  // namespace rdmapin::core
