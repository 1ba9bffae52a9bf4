#include "support/outcome.hpp"

#include <rdmapin/rdmapin.h>

#include <stdexcept>

namespace rdmapin::test {

std::string last_error_text() {
  const rdmapin_error& error = *rdmapin_last_error();
  return std::to_string(error.code) + " " + error.cause + ": " + error.message +
         " | remedy: " + error.remedy;
}

testing::AssertionResult succeeded(int result) {
  if (result == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "returned " << result << "; " << last_error_text();
}

testing::AssertionResult failed_with(int result, int code, std::string_view cause) {
  if (result == 0) return testing::AssertionFailure() << "the call succeeded";
  const rdmapin_error& error = *rdmapin_last_error();
  if (result != code || error.code != code || error.cause != cause) {
    return testing::AssertionFailure() << "returned " << result << "; " << last_error_text();
  }
  if (*error.message == '\0' || *error.remedy == '\0') {
    return testing::AssertionFailure() << "no message or no remedy: " << last_error_text();
  }
  return testing::AssertionSuccess();
}

void must(int result) {
  if (result != 0) throw std::runtime_error{last_error_text()};
}

}  // namespace rdmapin::test
