#pragma once

#include "base/error.hpp"
#include "os/huge_pages.hpp"

namespace rdmapin::core {

Error explain_shortage(const HugePageShortage& shortage);

}  // namespace rdmapin::core
