#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <span>

#include "base/error.hpp"

namespace rdmapin::core {

struct CompletionSummary {
  std::size_t index = 0;  // of the first real error, else of the first flush, else the batch's size
  std::size_t errors = 0;
  std::size_t flushes = 0;
};

CompletionSummary summarize(std::span<const ibv_wc> batch);

// For a batch with at least one failure.
Error explain_failure(std::span<const ibv_wc> batch, const CompletionSummary& summary);

}  // namespace rdmapin::core
