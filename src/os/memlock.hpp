#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {

// A process's standing against RLIMIT_MEMLOCK.
struct Memlock {
  std::uint64_t limit = kUnlimited;
  std::uint64_t hard_limit = kUnlimited;
  std::uint64_t pinned = 0;  // VmPin
  bool has_capability = false;
  bool in_user_namespace = false;

  // CAP_IPC_LOCK counts only in the initial user namespace.
  bool exempt() const { return has_capability && !in_user_namespace; }
  std::uint64_t effective_limit() const { return exempt() ? kUnlimited : limit; }
};

// `process` is a process id, or "self". What cannot be read keeps its default.
Memlock read_memlock(const SystemFiles& files, std::string_view process);

// This process's, with limits that are right even where /proc is not mounted.
Memlock own_memlock();

}  // namespace rdmapin::core
