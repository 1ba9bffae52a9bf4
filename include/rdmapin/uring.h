/* rdmapin on io_uring fixed buffers. A segment's keys.lkey is the buf_index of a fixed request. */
#ifndef RDMAPIN_URING_H
#define RDMAPIN_URING_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring;

/* Makes a device of an io_uring ring. It borrows empty slots of the ring's buffer table (see
 * io_uring_register_buffers_sparse). The ring must outlive the device. A single-issuer ring makes
 * device_calls=caller the default. *out lasts until rdmapin_device_close.
 * -EINVAL: the ring has no buffer table, or not these slots. */
RDMAPIN_API int rdmapin_device_from_ring(struct io_uring *ring, uint32_t first_slot,
                                         uint32_t slot_count, rdmapin_device **out);
/* Gives a device's ring. It lasts as long as the device. Its queues are the caller's: rdmapin never
 * submits to them or reads them.
 * -EINVAL: it is not an io_uring device. */
RDMAPIN_API int rdmapin_device_ring(const rdmapin_device *device, struct io_uring **out);

#ifdef __cplusplus
}
#endif

#endif
