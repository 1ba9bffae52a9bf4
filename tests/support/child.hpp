#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace rdmapin::test {

struct Restrictions {
  // System calls that give EPERM, as under a container's seccomp profile: SYS_userfaultfd.
  std::vector<int> refused_calls;
  // Runs as an ordinary user who may lock this much.
  std::optional<std::uint64_t> memlock_bytes;
};

// Runs the body in a new process, whose failures or skip become this test's. That process starts
// the current test afresh, so it inherits no watcher; make this call the test's only statement.
void run_in_child(const Restrictions& restrictions, const std::function<void()>& body);

struct Finished {
  int status;          // the exit code, or 128 plus the signal
  std::string output;  // stdout and stderr together
};

// `variables` are NAME=VALUE, added to the environment.
Finished run_program(std::vector<std::string> arguments, std::vector<std::string> variables = {});

// Sets an environment variable that was not set, for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
};

}  // namespace rdmapin::test
