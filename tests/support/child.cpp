#include "support/child.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "support/system_calls.hpp"

namespace rdmapin::test {
namespace {

constexpr const char* kChildVariable = "RDMAPIN_TEST_CHILD";
constexpr uid_t kFirstSpareUid = 3'000'000;

// io_uring counts pinned memory per uid, over all processes. So root takes a uid that no other
// test has, and an ordinary user's tests take turns, by a lock that lasts until the process ends.
bool become_ordinary_user(std::uint64_t memlock_bytes) {
  const rlimit limit{memlock_bytes, memlock_bytes};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0) return false;
  if (geteuid() != 0) return flock(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), LOCK_EX) == 0;
  // A change of uid would otherwise leave /proc/self to root.
  return setuid(kFirstSpareUid + static_cast<uid_t>(getpid())) == 0 &&
         prctl(PR_SET_DUMPABLE, 1) == 0;
}

void run_restricted(const Restrictions& restrictions, const std::function<void()>& body) {
  if (restrictions.memlock_bytes && !become_ordinary_user(*restrictions.memlock_bytes)) {
    GTEST_SKIP() << "cannot become an ordinary user who may lock " << *restrictions.memlock_bytes
                 << " bytes: " << std::generic_category().message(errno);
  }
  if (!restrictions.refused_calls.empty() && !refuse_system_calls(restrictions.refused_calls)) {
    GTEST_SKIP() << "cannot install a seccomp filter";
  }
  body();
}

std::string read_to_end(int descriptor) {
  std::string text;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = read(descriptor, chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

void run_in_child(const Restrictions& restrictions, const std::function<void()>& body) {
  if (std::getenv(kChildVariable) != nullptr) return run_restricted(restrictions, body);

  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const Finished child =
      run_program({std::filesystem::read_symlink("/proc/self/exe"), "--gtest_color=no",
                   std::string{"--gtest_filter="} + test.test_suite_name() + "." + test.name()},
                  {std::string{kChildVariable} + "=1"});
  ASSERT_EQ(child.status, 0) << child.output;
  if (child.output.find("[  SKIPPED ]") != std::string::npos) GTEST_SKIP() << child.output;
  ASSERT_NE(child.output.find("[  PASSED  ] 1 test."), std::string::npos) << child.output;
}

Finished run_program(std::vector<std::string> arguments, std::vector<std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error{errno, std::generic_category(), "pipe2"};
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments.at(0).c_str(), &actions, nullptr,
                                pointers_to(arguments).data(), pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output = read_to_end(ends[0]);
  close(ends[0]);
  if (error != 0) throw std::system_error{error, std::generic_category(), arguments[0]};

  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), std::move(output)};
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name) {
  setenv(name, value, /*replace=*/1);
}

ScopedVariable::~ScopedVariable() { unsetenv(name_); }

}  // namespace rdmapin::test
