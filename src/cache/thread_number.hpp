#pragma once

#include <cstdint>

namespace rdmapin::core {

inline constexpr std::uint32_t kMostThreads = 32768;

// A small number that no other living thread has, or 0 before the thread has asked for one. The
// initial-exec model makes reading it one instruction, not a call.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::uint32_t thread_number = 0;

// Gives this thread a number until it exits. False if there is none left.
bool assign_thread_number();

}  // namespace rdmapin::core
