#pragma once

#include <rdmapin/arena.h>

#include <optional>

#include "base/error.hpp"

namespace rdmapin::core {

// Refuses options that make no sense on this host, whatever memory is free.
std::optional<Error> check_arena_options(const rdmapin_arena_options& options);

}  // namespace rdmapin::core
