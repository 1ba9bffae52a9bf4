#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace rdmapin::test {

// Emulation is slow, so the guest runs only what a host without a card cannot.
inline std::vector<std::string> devices_for_long_tests() {
  if (std::getenv("RDMAPIN_TEST_GUEST") != nullptr) return {"verbs"};
  return {"io_uring", "verbs"};
}

}  // namespace rdmapin::test

#define RUN_LONG_TESTS_ON_REAL_DEVICES(suite)                                        \
  INSTANTIATE_TEST_SUITE_P(Real, suite, testing::ValuesIn(devices_for_long_tests()), \
                           [](const auto& device) { return device.param; })
