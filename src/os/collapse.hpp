#pragma once

#include "base/error.hpp"
#include "os/backing_pages.hpp"

namespace rdmapin::core {

// Faults in every whole huge page of the range and moves it to a transparent huge page, keeping its
// bytes. Gives what backs the range afterwards. Pages that were moved before a failure stay huge.
Result<BackingPages> collapse_to_huge_pages(Range range);

// The mappings of a range that has no hole.
Result<std::vector<Mapping>> mappings_covering(Range range);

}  // namespace rdmapin::core
