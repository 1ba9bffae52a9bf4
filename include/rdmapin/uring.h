/* rdmapin on io_uring fixed buffers. A segment's keys.lkey is the buf_index of a fixed request. */
#ifndef RDMAPIN_URING_H
#define RDMAPIN_URING_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring;

/* Borrows empty slots of a ring's buffer table (see io_uring_register_buffers_sparse). The ring
 * must outlive the device. A single-issuer ring makes device_calls=caller the default. */
RDMAPIN_API int rdmapin_device_from_ring(struct io_uring *ring, uint32_t first_slot,
                                         uint32_t slot_count, rdmapin_device **out);
/* The device's ring. Its queues are the caller's: rdmapin never submits to them or reads them.
 * -EINVAL if it is not an io_uring device. */
RDMAPIN_API int rdmapin_device_ring(const rdmapin_device *device, struct io_uring **out);

#ifdef __cplusplus
}
#endif

#endif
