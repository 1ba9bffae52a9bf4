#pragma once

#include <rdmapin/rdmapin.hpp>

#include <cerrno>
#include <string>
#include <utility>

#include "base/error.hpp"

namespace rdmapin::cli {

enum class ExitCode : int { success = 0, failure = 1, usage = 2 };

// Thrown to end a subcommand; main adds it to whatever has been reported so far.
struct Failure {
  std::string cause, message, remedy;
  ExitCode exit_code = ExitCode::failure;
};

inline Failure failure(core::Cause cause, std::string message, std::string remedy) {
  return {core::id_of(cause), std::move(message), std::move(remedy)};
}

inline Failure wrong_usage(std::string message, std::string remedy,
                           core::Cause cause = core::Cause::invalid_argument) {
  return {core::id_of(cause), std::move(message), std::move(remedy), ExitCode::usage};
}

// Names and settings reach the library as the user typed them, so what it calls a bad argument is
// wrong usage.
inline void require(const Status& status) {
  if (status) return;
  const Error& error = status.error();
  const bool usage =
      error.code == -EINVAL && error.cause == core::id_of(core::Cause::invalid_argument);
  throw Failure{error.cause, error.message, error.remedy,
                usage ? ExitCode::usage : ExitCode::failure};
}

template <typename T>
T value_of(Result<T> result) {
  require(result);
  return *std::move(result);
}

}  // namespace rdmapin::cli
