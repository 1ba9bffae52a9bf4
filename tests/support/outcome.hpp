#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace rdmapin::test {

// This thread's latest error, on one line.
std::string last_error_text();

// Judge what a call of the C interface returned, and show the error when they disagree.
testing::AssertionResult succeeded(int result);
// Also holds the error to its form: the same code, a message and a remedy.
testing::AssertionResult failed_with(int result, int code, std::string_view cause);

// For set-up that cannot go on after a failure: throws the error.
void must(int result);

}  // namespace rdmapin::test
