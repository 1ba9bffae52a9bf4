#include "diagnose/remedies.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

std::string count_or(std::uint64_t bytes, std::uint64_t unit, const char* no_limit) {
  return bytes == kUnlimited ? no_limit : fmt::format("{}", divide_up(bytes, unit));
}

// A drop-in, since systemctl set-property does not take resource limits.
std::string drop_in(std::string_view unit, bool of_user, std::string_view limit) {
  const char* const sudo = of_user ? "" : "sudo ";
  const std::string folder =
      fmt::format("{}/{}", of_user ? "~/.config/systemd/user" : "/etc/systemd/system",
                  shell_word(fmt::format("{}.d", unit)));
  return fmt::format(
      "{0}mkdir -p {1} && printf '[Service]\\nLimitMEMLOCK={2}\\n' | {0}tee {1}/memlock.conf && "
      "{0}systemctl {3}daemon-reload && {0}systemctl {3}restart {4}",
      sudo, folder, limit, of_user ? "--user " : "", shell_word(unit));
}

std::string write_to(std::string_view file, std::string_view value) {
  return fmt::format("echo {} | sudo tee {}", value, shell_word(file));
}

}  // namespace

std::string shell_word(std::string_view text) {
  const auto plain = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') ||
           std::string_view{"/._-@:+"}.find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string{text};
  const bool readable = printable(text) == text;
  std::string word = readable ? "'" : "$'";
  for (const char letter : text) {
    if (readable && letter == '\'') {
      word += "'\\''";
    } else if (readable || plain(letter)) {
      word += letter;
    } else {
      word += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
    }
  }
  return word += '\'';
}

std::string memlock_remedy(const Launcher& launcher, std::uint64_t bytes,
                           std::uint64_t hard_limit) {
  const std::string shell = count_or(bytes, kKiB, "unlimited");
  const std::string systemd = count_or(bytes, 1, "infinity");
  const std::string docker = count_or(bytes, 1, "-1");
  switch (launcher.kind) {
    case LauncherKind::shell:
      if (hard_limit >= bytes)
        return fmt::format("ulimit -S -l {}  # before starting the program", shell);
      return fmt::format(
          "echo \"$USER - memlock {}\" | sudo tee /etc/security/limits.d/90-memlock.conf  # then "
          "log "
          "in again, and check with ulimit -l",
          shell);
    case LauncherKind::systemd:
      return drop_in(launcher.unit, launcher.user_unit, systemd) +
             (launcher.user_unit ? "  # user@.service needs the same LimitMEMLOCK, set by root"
                                 : "");
    case LauncherKind::slurm:
      return fmt::format(
          "on each compute node: {}; then set PropagateResourceLimitsExcept=MEMLOCK in slurm.conf "
          "(for one job: srun --propagate=NONE), or the submitting shell's ulimit -l is copied",
          drop_in("slurmd.service", false, systemd));
    case LauncherKind::docker:
      return fmt::format(
          "docker run --ulimit memlock={0}:{0} ...  # Compose: ulimits: {{memlock: {0}}}", docker);
    case LauncherKind::kubernetes:
      return fmt::format(
          "give the container securityContext: {{capabilities: {{add: [IPC_LOCK]}}}}, which serves "
          "only root outside a user namespace; otherwise, as a pod has its runtime's limit, on "
          "each "
          "node: {}",
          drop_in("containerd.service", false, systemd));
    case LauncherKind::unknown:
      break;
  }
  return fmt::format(
      "ulimit -l {} (systemd and slurmd: LimitMEMLOCK={}; Docker: --ulimit memlock={}; Kubernetes: "
      "the IPC_LOCK capability)",
      shell, systemd, docker);
}

std::string memory_cgroup_remedy(const Launcher& launcher, std::string_view file,
                                 std::uint64_t bytes) {
  const std::uint64_t mib = divide_up(bytes, kMiB);
  switch (launcher.kind) {
    case LauncherKind::slurm:
      return fmt::format("srun --mem={}M ...", mib);
    case LauncherKind::docker:
      return fmt::format("docker run --memory {}m ...", mib);
    case LauncherKind::kubernetes:
      return fmt::format("give the container resources: {{limits: {{memory: {}Mi}}}}", mib);
    default:
      break;
  }
  // The limit may be a slice's, above the unit.
  if (launcher.kind == LauncherKind::systemd &&
      file.substr(0, file.rfind('/')).ends_with(launcher.unit)) {
    return fmt::format("{} set-property {} MemoryMax={}M",
                       launcher.user_unit ? "systemctl --user" : "sudo systemctl",
                       shell_word(launcher.unit), mib);
  }
  return write_to(file, fmt::format("{}M", mib));
}

std::string hugetlb_cgroup_remedy(const Launcher& launcher, std::string_view file, PageSize page,
                                  std::uint64_t bytes) {
  const std::uint64_t whole = saturating_multiply(divide_up(bytes, page.bytes()), page.bytes());
  if (launcher.kind != LauncherKind::kubernetes) return write_to(file, fmt::format("{}", whole));
  const bool gigantic = page.bytes() >= kGiB;
  return fmt::format("give the container resources: {{limits: {{hugepages-{}{}: {}Mi}}}}",
                     page.bytes() / (gigantic ? kGiB : kMiB), gigantic ? "Gi" : "Mi", whole / kMiB);
}

std::string rdma_cgroup_remedy(const RdmaCgroupLimit& limit) {
  return write_to(limit.file, shell_word(fmt::format("{} {}=max", limit.card, limit.resource)));
}

std::string map_count_remedy(std::uint64_t mappings) {
  constexpr std::uint64_t kLargest = INT32_MAX;
  return fmt::format("sudo sysctl -w vm.max_map_count={}", std::min(mappings, kLargest));
}

std::string seccomp_remedy(const Launcher& launcher, std::string_view calls) {
  switch (launcher.kind) {
    case LauncherKind::docker:
      return fmt::format(
          "allow {} in a copy of the default profile, then docker run --security-opt "
          "seccomp=PROFILE.json ...",
          calls);
    case LauncherKind::kubernetes:
      return fmt::format(
          "allow {} in a profile on the node, and give the container securityContext: "
          "{{seccompProfile: {{type: Localhost, localhostProfile: PROFILE.json}}}}",
          calls);
    case LauncherKind::systemd:
      return fmt::format("add SystemCallFilter={} to the filter of {}", calls,
                         shell_word(launcher.unit));
    default:
      return fmt::format("allow {} in the seccomp filter or security policy that applies here",
                         calls);
  }
}

}  // namespace rdmapin::core
