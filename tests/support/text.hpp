#pragma once

#include <gtest/gtest.h>

#include <string_view>

namespace rdmapin::test {

testing::AssertionResult mentions(std::string_view text, std::string_view part);

}  // namespace rdmapin::test
