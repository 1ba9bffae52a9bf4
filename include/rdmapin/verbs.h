/* rdmapin on libibverbs. A segment's keys.handle is its ibv_mr*, which the cache owns. */
#ifndef RDMAPIN_VERBS_H
#define RDMAPIN_VERBS_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_pd;

/* Makes a device of a protection domain. It borrows pd, which must outlive the device. *out lasts
 * until rdmapin_device_close. */
RDMAPIN_API int rdmapin_device_from_pd(struct ibv_pd *pd, rdmapin_device **out);
/* Gives a device's protection domain, for making queue pairs. It lasts as long as the device, so
 * destroy the queue pairs first.
 * -EINVAL: it is not a verbs device. */
RDMAPIN_API int rdmapin_device_pd(const rdmapin_device *device, struct ibv_pd **out);

#ifdef __cplusplus
}
#endif

#endif
