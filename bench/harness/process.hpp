#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace rdmapin::bench {

// The driver's end of a worker. What the worker skips or fails on is thrown here.
class WorkerProcess {
 public:
  explicit WorkerProcess(std::vector<std::string> command);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  void wait_until_ready() const { receive(); }
  double sample() const;

 private:
  std::string receive() const;

  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace rdmapin::bench
