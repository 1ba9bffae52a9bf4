#pragma once

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "os/raw_syscall.hpp"

namespace rdmapin::core {

// An owned file descriptor, or the negative errno of the call that failed to give one.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(long fd_or_error) : fd_(static_cast<int>(fd_or_error)) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -EBADF)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) raw_syscall(SYS_close, fd_);
  }

  static Descriptor open_for_reading(const char* path) {
    return Descriptor{raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int error() const { return fd_ < 0 ? fd_ : 0; }

 private:
  int fd_ = -EBADF;
};

}  // namespace rdmapin::core
