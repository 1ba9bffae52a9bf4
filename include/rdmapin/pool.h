/* Pools: buffers of one size, cut from arenas, each under one key on every device. */
#ifndef RDMAPIN_POOL_H
#define RDMAPIN_POOL_H

#include <rdmapin/arena.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rdmapin_pool rdmapin_pool;

/* Flags of a get. They differ from those of an acquire, so that a mix-up is refused. */
enum { RDMAPIN_POOL_RECEIVER = 1 << 24 /* may take the reserve */ };

#define RDMAPIN_POOL_FOREVER UINT64_MAX

/* Zero is the default of every field but struct_size, buffer_size and buffers. */
typedef struct rdmapin_pool_options {
  size_t struct_size;
  uint64_t buffer_size;
  uint64_t buffers;                   /* at the start, the reserve included */
  uint64_t max_buffers;               /* it grows to this many; 0: it does not grow */
  uint64_t grow_buffers;              /* in each further arena; 0: as many as it has */
  uint64_t reserve;                   /* the last this many idle buffers go to receivers only */
  uint64_t alignment;                 /* a power of two; 0: 64 */
  uint32_t rights, pages, numa, node; /* of its arenas */
} rdmapin_pool_options;

typedef struct rdmapin_pool_stats {
  size_t struct_size; /* set by the caller, to sizeof */
  uint64_t buffer_size, buffers, max_buffers, reserve;
  /* Exact while no other thread is inside a get or a put. Idle ones in caches count as idle. */
  uint64_t out, idle, cached;
  uint64_t arenas, failed_growths;
  uint64_t waiters;  /* now */
  uint64_t refusals; /* gets that found no buffer, at once or in time */
} rdmapin_pool_stats;

/* The cache must outlive the pool. */
RDMAPIN_API int rdmapin_pool_create(rdmapin_cache *cache, const rdmapin_pool_options *options,
                                    rdmapin_pool **out);
/* -EBUSY, and still usable, while a buffer, or a lease inside one, is out. */
RDMAPIN_API int rdmapin_pool_destroy(rdmapin_pool *pool);

/* Gives a buffer with its keys on device 0, or zeroes out. It grows the pool if it must and may,
 * and otherwise returns -EAGAIN. The buffer holds whatever it held before. */
RDMAPIN_API int rdmapin_pool_get(rdmapin_pool *pool, uint32_t flags, rdmapin_segment *out);
/* The same, but waits for a put, and then returns -ETIMEDOUT. Growth is not cut short. */
RDMAPIN_API int rdmapin_pool_wait(rdmapin_pool *pool, uint32_t flags, uint64_t timeout_ns,
                                  rdmapin_segment *out);
/* From any thread. -EINVAL, and no change, unless addr is the start of a buffer that is out. */
RDMAPIN_API int rdmapin_pool_put(rdmapin_pool *pool, const void *addr);

/* The keys on one device from addr to the end of its buffer, in constant time. */
RDMAPIN_API int rdmapin_pool_segment(const rdmapin_pool *pool, const void *addr, size_t device,
                                     rdmapin_segment *out);
/* 1 if addr is inside one of the pool's buffers, out or idle; otherwise 0. It never fails. */
RDMAPIN_API int rdmapin_pool_contains(const rdmapin_pool *pool, const void *addr);

RDMAPIN_API int rdmapin_pool_query(rdmapin_pool *pool, rdmapin_pool_stats *out);

#ifdef __cplusplus
}
#endif

#endif
