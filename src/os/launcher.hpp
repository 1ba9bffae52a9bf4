#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "os/environment.hpp"
#include "os/system_files.hpp"

namespace rdmapin::core {

enum class LauncherKind : std::uint8_t { unknown, shell, systemd, slurm, docker, kubernetes };

// "shell", "systemd".
const char* name_of(LauncherKind kind);
LauncherKind launcher_kind_named(std::string_view name);

// What started a process, and so gave it its limits.
struct Launcher {
  LauncherKind kind = LauncherKind::unknown;
  std::string unit;        // systemd's: "trainer.service"
  bool user_unit = false;  // run by systemd --user
};

// `process` is a process id, or "self".
Launcher detect_launcher(const SystemFiles& files, std::string_view process);

// From the variables of Open MPI, MPICH, MVAPICH, PMIx, Slurm and the like.
std::optional<std::uint64_t> launcher_rank(const Environment& environment);

}  // namespace rdmapin::core
