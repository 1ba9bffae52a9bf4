/* Stands in for libvma: its read, poll, ioctl, open and close take a lock and allocate. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* which would define these functions inline */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long calls;

/* Runs the function, if any, under the lock. Gives the number of calls intercepted so far. */
unsigned long locking_preload_hold(void (*function)(void*), void* argument) {
  pthread_mutex_lock(&lock);
  if (function != NULL) function(argument);
  const unsigned long count = calls;
  pthread_mutex_unlock(&lock);
  return count;
}

static void intercept(void) {
  pthread_mutex_lock(&lock);
  ++calls;
  /* Too large for the thread's own cache, so that it takes the allocator's lock. */
  void* volatile block = malloc(4096);
  free(block);
  pthread_mutex_unlock(&lock);
}

ssize_t read(int fd, void* buffer, size_t length) {
  intercept();
  return syscall(SYS_read, fd, buffer, length);
}

int poll(struct pollfd* fds, nfds_t count, int milliseconds) {
  intercept();
  const struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  return ppoll(fds, count, milliseconds < 0 ? NULL : &limit, NULL);
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  intercept();
  return (int)syscall(SYS_ioctl, fd, request, argument);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  intercept();
  return openat(AT_FDCWD, path, flags, mode);
}

int close(int fd) {
  intercept();
  return (int)syscall(SYS_close, fd);
}
