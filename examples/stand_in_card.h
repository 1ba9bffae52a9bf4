/* An io_uring device in the place of a card, so that an example moves bytes on any host. The kernel
 * reads and writes the pages that a key pinned, as a card does, but enforces no rights.
 * verbs_peers.c has the same step on a queue pair. */
#ifndef STAND_IN_CARD_H
#define STAND_IN_CARD_H

#include <liburing.h>
#include <rdmapin/uring.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"

/* What fits in the smallest pipe. */
enum { WIRE_BYTES = 4096 };

static inline rdmapin_device* open_stand_in(void) {
  rdmapin_device* device = NULL;
  check_rdmapin(rdmapin_device_open("io_uring", &device));
  return device;
}

static inline void complete(struct io_uring* ring, unsigned length) {
  struct io_uring_cqe* completion = NULL;
  int status = io_uring_submit(ring);
  if (status >= 0) status = io_uring_wait_cqe(ring, &completion);
  if (status == 0) status = completion->res;
  if (status != (int)length) die("io_uring", status < 0 ? strerror(-status) : "a short transfer");
  io_uring_cqe_seen(ring, completion);
}

/* Copies through the two segments' keys, and returns once that has completed. */
static inline void transfer(const rdmapin_device* device, const rdmapin_segment* from,
                            const rdmapin_segment* to, size_t length) {
  if (length > from->length || length > to->length) die("transfer", "a key is too short");
  struct io_uring* ring = NULL;
  check_rdmapin(rdmapin_device_ring(device, &ring));
  int wire[2];
  if (pipe(wire) != 0) die("pipe", "failed");
  for (size_t done = 0; done < length; done += WIRE_BYTES) {
    const unsigned piece = length - done < WIRE_BYTES ? (unsigned)(length - done) : WIRE_BYTES;
    io_uring_prep_write_fixed(io_uring_get_sqe(ring), wire[1], (char*)from->addr + done, piece, 0,
                              (int)from->keys.lkey);
    complete(ring, piece);
    io_uring_prep_read_fixed(io_uring_get_sqe(ring), wire[0], (char*)to->addr + done, piece, 0,
                             (int)to->keys.lkey);
    complete(ring, piece);
  }
  close(wire[0]);
  close(wire[1]);
}

#endif
