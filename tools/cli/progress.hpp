#pragma once

#include <rdmapin/arena.h>

#include <chrono>
#include <csignal>

namespace rdmapin::cli {

// While it lives, shows an arena's progress as a bar if standard error is a terminal, and lets
// Ctrl-C cancel the arena rather than end the process.
class Progress {
 public:
  explicit Progress(rdmapin_arena_options& options);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

 private:
  void draw(std::uint32_t step, std::uint64_t done, std::uint64_t total);

  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
  struct sigaction previous_ {};
};

}  // namespace rdmapin::cli
