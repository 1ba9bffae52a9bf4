#pragma once

#include <rdmapin/rdmapin.h>

#include <exception>
#include <new>
#include <optional>
#include <stdexcept>

#include "base/error.hpp"

namespace rdmapin::core {

// These record this thread's latest failure, and return its code.
int fail(Error error);
// Never allocates. `error` must last for good.
int fail(const rdmapin_error& error) noexcept;

int fail_null(const char* argument);
int fail_struct_size();
int fail_out_of_memory() noexcept;
int fail_inherited() noexcept;
int fail_unexpectedly(const std::exception& exception) noexcept;

inline int code_of(std::optional<Error> error) { return error ? fail(*std::move(error)) : 0; }

// No exception may cross into C.
template <class Body>
int guarded(Body body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return fail_out_of_memory();
  } catch (const std::length_error&) {
    return fail_out_of_memory();
  } catch (const std::exception& exception) {
    return fail_unexpectedly(exception);
  }
}

}  // namespace rdmapin::core
