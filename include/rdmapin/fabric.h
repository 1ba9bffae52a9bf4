/* rdmapin on libfabric, which is loaded only when "fabric" or "fabric:PROVIDER" is opened.
 *
 * A segment's keys.handle is its fid_mr*, which the cache owns; keys.desc is fi_mr_desc, and lkey
 * and rkey are fi_mr_key. remote_addr is right for both virtual and offset addressing.
 * In a build without libfabric, these calls fail with -ENODEV (no-device). */
#ifndef RDMAPIN_FABRIC_H
#define RDMAPIN_FABRIC_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

struct fi_info;
struct fid_domain;
struct fid_ep;
struct fid_fabric;

typedef struct rdmapin_domain_options {
  size_t struct_size; /* sizeof, so that fields can be appended */
  /* Required under FI_MR_ENDPOINT, where each region is bound to it. Enable it first, and flush
   * or destroy the caches before closing it. */
  struct fid_ep *endpoint;
  /* Without FI_MR_PROV_KEY, the keys that rdmapin may choose. A count of 0: all from first_key. */
  uint64_t first_key, key_count;
} rdmapin_domain_options;

/* Makes a device of a libfabric domain. It borrows the domain and the fi_info that it was opened
 * with; they and the endpoint must outlive the device. options is copied, and may be NULL. *out
 * lasts until rdmapin_device_close.
 * -EINVAL: options->struct_size is not set. */
RDMAPIN_API int rdmapin_device_from_domain(struct fid_domain *domain, struct fi_info *info,
                                           const rdmapin_domain_options *options,
                                           rdmapin_device **out);

typedef struct rdmapin_fabric_objects {
  size_t struct_size;        /* set by the caller, to sizeof */
  struct fid_fabric *fabric; /* NULL for a borrowed domain */
  struct fid_domain *domain;
  struct fi_info *info; /* an own device's is FI_EP_RDM with FI_RMA and FI_MSG */
} rdmapin_fabric_objects;

/* Gives a device's libfabric objects, for making endpoints. The objects stay the device's, and the
 * endpoints must be closed before it.
 * -EINVAL: it is not a libfabric device, or out->struct_size is not set. */
RDMAPIN_API int rdmapin_device_fabric(const rdmapin_device *device, rdmapin_fabric_objects *out);

/* Tells whether a libfabric provider keeps a registration cache of its own. Under one, a
 * deregistered key stays alive. *off_switch is the setting that turns it off, a static string such
 * as "FI_MR_CACHE_MAX_COUNT=0", or NULL if there is no such cache. rdmapin never changes the
 * environment.
 * -EINVAL: it is not a libfabric device. */
RDMAPIN_API int rdmapin_device_provider_cache(const rdmapin_device *device,
                                              const char **off_switch);

#ifdef __cplusplus
}
#endif

#endif
