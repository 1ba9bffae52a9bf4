#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace rdmapin::bench {

// This machine or user cannot take the measurement. Any other exception fails the run.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

inline std::string with_errno(const char* what, int number) {
  return std::string(what) + ": " + std::generic_category().message(number);
}

}  // namespace rdmapin::bench
