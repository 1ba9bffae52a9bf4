/* What the two-process examples share: an owner of memory, its peer, and a socket between them
 * that stands for a runtime's own way of exchanging addresses and keys. */
#ifndef TWO_PROCESSES_H
#define TWO_PROCESSES_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checks.h"

/* The peer writes the first half of a buffer and reads the second. */
enum { HALF = 16 * 1024, WHOLE = 2 * HALF, OWNERS_SEED = 1, PEERS_SEED = 2, TIME_LIMIT_S = 30 };

/* All that a peer needs. Between hosts, agree on a byte order too. */
struct offer {
  uint64_t remote_addr, rkey;
};

static inline void tell(int channel, const void* bytes, size_t length) {
  if (send(channel, bytes, length, MSG_NOSIGNAL) < 0) die("send", "the other process has gone");
}

static inline void hear(int channel, void* bytes, size_t length) {
  if (recv(channel, bytes, length, 0) <= 0) die("recv", "the other process has gone");
}

static inline unsigned char* make_buffer(size_t seed) {
  unsigned char* buffer = malloc(WHOLE);
  if (buffer == NULL) die("malloc", "out of memory");
  fill(buffer, WHOLE, seed);
  return buffer;
}

static inline void expect_half(const unsigned char* buffer, size_t start, size_t seed,
                               const char* operation) {
  expect_bytes(buffer + start, HALF, start + seed, operation);
  printf("%s: %d bytes arrived intact\n", operation, HALF);
}

/* Exact, so that the key reaches no other byte and dies at release. remote_addr is an address or an
 * offset, whichever the device takes. */
static inline rdmapin_lease offer_buffer(int channel, rdmapin_cache* cache, unsigned char* buffer) {
  rdmapin_lease lease;
  check_rdmapin(rdmapin_acquire(
      cache, buffer, WHOLE, RDMAPIN_REMOTE_READ | RDMAPIN_REMOTE_WRITE | RDMAPIN_EXACT, &lease));
  const struct offer offer = {lease.first.remote_addr, lease.first.keys.rkey};
  tell(channel, &offer, sizeof offer);
  return lease;
}

/* Moves the half that begins at `start`, and returns once that has completed. */
typedef void mover(const void* context, bool reading, unsigned char* buffer, size_t start,
                   struct offer offer);

static inline void write_and_read(int channel, mover* move, const void* context,
                                  const char* name_of_read) {
  struct offer offer;
  hear(channel, &offer, sizeof offer);
  unsigned char* buffer = make_buffer(PEERS_SEED);
  move(context, false, buffer, 0, offer);
  move(context, true, buffer, HALF, offer);
  expect_half(buffer, HALF, OWNERS_SEED, name_of_read);
  tell(channel, "", 1);
  free(buffer);
}

typedef void role(int channel, const char* argument);

/* Forks before anything is opened, since a child cannot use its parent's devices or caches. */
static inline int run_both(role* owner, role* peer, const char* argument) {
  int channels[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channels) != 0) die("socketpair", "failed");
  const pid_t child = fork();
  if (child < 0) die("fork", "failed");
  alarm(TIME_LIMIT_S); /* Neither waits for ever for one that has failed. */
  close(channels[child == 0 ? 0 : 1]);
  if (child == 0) {
    peer(channels[1], argument);
    return EXIT_SUCCESS;
  }
  owner(channels[0], argument);
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
