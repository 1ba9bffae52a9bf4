#include "harness/process.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "harness/outcome.hpp"
#include "harness/worker.hpp"

namespace rdmapin::bench {

WorkerProcess::WorkerProcess(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0,
          "cannot make a socket pair");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  // UCX logs to standard output, where the table goes.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int error = posix_spawn(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    throw std::runtime_error(with_errno(arguments[0], error));
  }
  socket_ = ends[0];
}

WorkerProcess::~WorkerProcess() {
  close(socket_);
  waitpid(pid_, nullptr, 0);
}

double WorkerProcess::sample() const {
  send(socket_, "?", 1, MSG_NOSIGNAL);
  return std::stod(receive());
}

std::string WorkerProcess::receive() const {
  std::array<char, 2048> packet{};
  const ssize_t size = recv(socket_, packet.data(), packet.size(), 0);
  require(size > 0, "its process crashed or timed out");
  std::string text(packet.begin() + 1, packet.begin() + size);
  const auto kind = static_cast<Reply>(packet[0]);
  if (kind == Reply::kSkip) throw Skip(text);
  if (kind == Reply::kFailure) throw std::runtime_error(text);
  return text;
}

}  // namespace rdmapin::bench
