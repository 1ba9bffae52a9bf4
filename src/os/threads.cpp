#include "os/threads.hpp"

#include <linux/membarrier.h>
#include <pthread.h>

#include <csignal>
#include <ctime>

#include "os/descriptor.hpp"

namespace rdmapin::core {
namespace {

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

std::thread start_quiet_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited_by_the_thread;
  return std::thread{[name, run = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    run();
  }};
}

Range own_stack() {
  pthread_attr_t attributes;
  if (raw_syscall(SYS_gettid) == raw_syscall(SYS_getpid) ||
      pthread_getattr_np(pthread_self(), &attributes) != 0) {
    return {};
  }
  void* lowest = nullptr;
  std::size_t size = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return Range::of(lowest, size);
}

bool can_fence_all_threads() {
  return raw_syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool fence_all_threads() {
  return raw_syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void Backoff::pause() {
  constexpr unsigned kYields = 16;
  constexpr timespec kNap{0, 20'000};
  if (++rounds_ <= kYields) {
    raw_syscall(SYS_sched_yield);
  } else {
    raw_syscall(SYS_nanosleep, &kNap, nullptr);
  }
}

}  // namespace rdmapin::core
