#include "cli/trace_launch.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "cli/failure.hpp"
#include "cli/trace_elf.hpp"

namespace rdmapin::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPreload = "librdmapin-trace.so";
// LD_PRELOAD splits at the first two and expands the third, and has no way to escape them.
constexpr const char* kSpecialToLoader = " :$";

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The command finds librdmapin relative to itself, and the preload lies beside that.
fs::path find_preload() {
  Dl_info library{};
  std::error_code error;
  dladdr(rdmapin_version(), &library);  // that text lies in the library
  fs::path path = fs::canonical(library.dli_fname, error).parent_path() / "rdmapin" / kPreload;
  if (access(path.c_str(), R_OK) == 0) return path;
  throw failure(core::Cause::unknown,
                fmt::format("cannot read {}: {}", path.string(), core::describe_errno(errno)),
                "install rdmapin again: trace needs that library");
}

// The preload under a name that LD_PRELOAD can hold: if need be, a temporary link.
class LoadableName {
 public:
  explicit LoadableName(const fs::path& preload) : name_(preload) {
    if (name_.find_first_of(kSpecialToLoader) == std::string::npos) return;
    std::string folder = variable("TMPDIR");
    if (!folder.starts_with('/') || folder.find_first_of(kSpecialToLoader) != std::string::npos) {
      folder = "/tmp";
    }
    folder += "/rdmapin-XXXXXX";
    if (mkdtemp(folder.data()) != nullptr) {
      folder_ = folder;
      name_ = folder_ / preload.filename();
      chmod(folder_.c_str(), 0755);  // the command may change its user
      if (symlink(preload.c_str(), name_.c_str()) == 0) return;
    }
    const int error = errno;
    rmdir(folder_.c_str());
    throw failure(core::Cause::unknown,
                  fmt::format("cannot make a link to the preload library in {}: {}", folder,
                              core::describe_errno(error)),
                  "set TMPDIR to a writable folder with no space, colon or $ in its path");
  }
  LoadableName(const LoadableName&) = delete;
  LoadableName& operator=(const LoadableName&) = delete;
  ~LoadableName() {
    if (folder_.empty()) return;
    unlink(name_.c_str());
    rmdir(folder_.c_str());
  }

  const std::string& get() const { return name_; }

 private:
  std::string name_;
  fs::path folder_;
};

void set_environment(const std::string& preload, const std::string& folder,
                     const std::string& run) {
  const auto joined = [](const std::string& first, const std::string& second) {
    return first + (first.empty() || second.empty() ? "" : ":") + second;
  };
  // Last, so that earlier preloads keep their place and we see what really reaches libibverbs.
  if (const std::string earlier = variable("LD_PRELOAD");
      earlier.find(kPreload) == std::string::npos) {
    setenv("LD_PRELOAD", joined(earlier, preload).c_str(), 1);
  }
  // Or a program built with AddressSanitizer refuses to start under any preload.
  setenv("ASAN_OPTIONS", joined("verify_asan_link_order=0", variable("ASAN_OPTIONS")).c_str(), 1);
  setenv("RDMAPIN_TRACE_FOLDER", folder.c_str(), 1);
  setenv("RDMAPIN_TRACE_RUN", run.c_str(), 1);
}

// A terminal signals its whole foreground group, the command included; but a hang-up goes to the
// session's leader alone.
bool has_reached(const siginfo_t& signal, pid_t child) {
  if (signal.si_code <= 0) return signal.si_pid == child;
  return signal.si_signo == SIGINT || signal.si_signo == SIGQUIT || signal.si_signo == SIGWINCH ||
         (signal.si_signo == SIGHUP && getsid(0) != getpid());
}

int wait_and_forward(pid_t child, const sigset_t& signals) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    if (sigwaitinfo(&signals, &signal) < 0 || signal.si_signo == SIGCHLD) continue;
    if (!has_reached(signal, child)) kill(child, signal.si_signo);
  }
  // What came for the command as it ended must not end the report.
  const timespec at_once{};
  while (sigtimedwait(&signals, nullptr, &at_once) > 0) continue;
  return status;
}

Failure cannot_run(const std::string& command, int error) {
  // The statuses of a shell.
  return {core::id_of(core::Cause::invalid_argument),
          fmt::format("cannot run {}: {}", core::quote(command), core::describe_errno(error)),
          "name a program on PATH, or give its path", ExitCode{error == ENOENT ? 127 : 126}};
}

std::string search_path(const std::string& command) {
  if (command.find('/') != std::string::npos) return command;
  const std::string folders = variable("PATH");
  for (const std::string_view folder : core::split(folders, ":")) {
    std::string path = fs::path{folder} / command;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

bool gains_privileges(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

}  // namespace

std::vector<char*> argument_vector(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::optional<std::string> why_unseen(const std::string& command) {
  const std::string path = search_path(command);
  const ElfFile file{path};
  const char* reason = nullptr;
  if (file.defines_function("ibv_reg_mr_iova2")) reason = "has libibverbs linked into it";
  if (file.is_elf() && !file.is_64_bit()) reason = "is not a 64-bit program";
  if (file.is_static()) reason = "is linked statically";
  if (gains_privileges(path)) reason = "is set-user-ID, set-group-ID or has file capabilities";
  if (reason == nullptr) return std::nullopt;
  return fmt::format("{} {}, so its own calls cannot be seen", core::quote(command), reason);
}

int run_traced(std::vector<std::string> command, const std::string& folder,
               const std::string& run) {
  const LoadableName preload{find_preload()};
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw cannot_run(command[0], errno);
  const core::Descriptor exec_errors{ends[0]};

  // Job control must stop this process along with the command.
  sigset_t signals, inherited_mask;
  sigfillset(&signals);
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&signals, stop);
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  // While it is ignored, there is no status to wait for.
  const sighandler_t inherited_action = std::signal(SIGCHLD, SIG_DFL);

  const pid_t parent = getpid(), child = fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that cannot be handed on
    if (getppid() != parent) _exit(1);
    set_environment(preload.get(), folder, run);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(command[0].c_str(), argument_vector(command).data());
    error = errno;
    _exit(write(ends[1], &error, sizeof error) > 0 ? 1 : 127);
  }
  close(ends[1]);
  const bool started = child > 0 && read(exec_errors.get(), &error, sizeof error) <= 0;
  const int status = child > 0 ? wait_and_forward(child, signals) : 0;
  sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
  if (!started) throw cannot_run(command[0], error);
  return status;
}

void end_like(int wait_status) {
  if (WIFEXITED(wait_status)) std::exit(WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // our core would replace the command's
  std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  raise(number);
  std::exit(128 + number);
}

}  // namespace rdmapin::cli
