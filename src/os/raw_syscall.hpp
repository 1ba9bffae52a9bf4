#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <type_traits>
#include <utility>

namespace rdmapin::core {

template <class T>
long syscall_word(T value) {
  if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// A system call that no preloaded library sees: libvma's read, poll, ioctl, open and close take
// locks and allocate. Returns a negative errno on failure, and leaves errno alone.
template <class... Args>
[[gnu::always_inline]] inline long raw_syscall(long number, Args... args) {
#ifdef __x86_64__
  // In line, because every return that is pending across a system call is then mispredicted.
  if constexpr (sizeof...(Args) == 3) {
    const std::array words{syscall_word(args)...};
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(words[0]), "S"(words[1]), "d"(words[2])
                 : "rcx", "r11", "memory");
    return number;
  }
#endif
  const int saved = errno;
  const long result = syscall(number, syscall_word(args)...);
  return result == -1 ? -std::exchange(errno, saved) : result;
}

}  // namespace rdmapin::core
