#include "os/launcher.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/units.hpp"

namespace rdmapin::core {
namespace {

constexpr std::array kNames{"unknown", "shell", "systemd", "slurm", "docker", "kubernetes"};

// A login's limits come from PAM, even where it stays in the cgroup of the service that let it in.
bool serves_logins(std::string_view unit) {
  constexpr std::array kStems{"ssh.",          "sshd.", "ssh@",   "sshd@",           "getty@",
                              "serial-getty@", "cron.", "crond.", "gnome-terminal-", "app-"};
  return std::any_of(kStems.begin(), kStems.end(),
                     [&](const char* stem) { return unit.starts_with(stem); });
}

// The innermost unit on systemd's own hierarchy, if it is a service.
std::optional<Launcher> service_in(std::string_view cgroups) {
  for (const std::string_view line : split(cgroups, "\n")) {
    if (!line.starts_with("0::") && line.find(":name=systemd:") == std::string_view::npos) continue;
    Launcher found{LauncherKind::systemd};
    for (const std::string_view part : split(line, "/")) {
      if (part.starts_with("user@")) {
        found.user_unit = true;
      } else if (part.ends_with(".service")) {
        found.unit = part;
      } else if (part.ends_with(".scope")) {
        found.unit.clear();
      }
    }
    if (!found.unit.empty() && !serves_logins(found.unit)) return found;
  }
  return std::nullopt;
}

}  // namespace

const char* name_of(LauncherKind kind) { return kNames[static_cast<std::size_t>(kind)]; }

LauncherKind launcher_kind_named(std::string_view name) {
  const auto* const found = std::find(kNames.begin(), kNames.end(), name);
  return found == kNames.end() ? LauncherKind::unknown
                               : static_cast<LauncherKind>(found - kNames.begin());
}

Launcher detect_launcher(const SystemFiles& files, std::string_view process) {
  const std::string folder = fmt::format("/proc/{}", process);
  const std::string cgroups = files.read(folder + "/cgroup").value_or("");
  const auto environment = read_environment(files, process);
  const auto in_cgroup = [&](const char* word) { return cgroups.find(word) != std::string::npos; };
  const auto is_set = [&](const char* name) { return environment && environment->contains(name); };

  // Not SLURM_JOB_ID: the shell that salloc starts on a login node has that too.
  if (is_set("SLURMD_NODENAME") || in_cgroup("/slurm/") || in_cgroup("/slurmd.service") ||
      in_cgroup("slurmstepd.scope")) {
    return {LauncherKind::slurm};
  }
  if (is_set("KUBERNETES_SERVICE_HOST") || in_cgroup("kubepods")) return {LauncherKind::kubernetes};
  if (auto service = service_in(cgroups)) return *std::move(service);
  if (in_cgroup("/docker/") || in_cgroup("/docker-") || in_cgroup("/libpod-") ||
      files.exists(folder + "/root/.dockerenv") ||
      files.exists(folder + "/root/run/.containerenv")) {
    return {LauncherKind::docker};
  }
  return {environment || in_cgroup("/session-") ? LauncherKind::shell : LauncherKind::unknown};
}

std::optional<std::uint64_t> launcher_rank(const Environment& environment) {
  // Slurm's comes last: under mpirun in a Slurm job, it numbers the daemons.
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                           "PALS_RANKID", "FLUX_TASK_RANK", "RANK", "SLURM_PROCID"}) {
    if (const auto found = environment.find(name); found != environment.end()) {
      if (const auto rank = parse_count(found->second)) return rank;
    }
  }
  return std::nullopt;
}

}  // namespace rdmapin::core
