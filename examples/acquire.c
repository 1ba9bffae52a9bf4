/* rdmapin_acquire and rdmapin_release in the places of ibv_reg_mr and ibv_dereg_mr.
 *
 *   cc acquire.c $(pkg-config --cflags --libs rdmapin) */
#include <inttypes.h>
#include <rdmapin/rdmapin.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 64 * 1024, ROUNDS = 3 };

static int offer_to_peer(rdmapin_cache* cache, const void* buffer, size_t length) {
  rdmapin_lease lease;
  const int status = rdmapin_acquire(cache, buffer, length, RDMAPIN_REMOTE_READ, &lease);
  if (status != 0) return status;

  /* A runtime sends these to the peer, and releases the lease when the peer has read. */
  printf("address 0x%" PRIx64 ", rkey %" PRIu64 "\n", lease.first.remote_addr,
         lease.first.keys.rkey);
  return rdmapin_release(&lease);
}

int main(void) {
  void* buffer = calloc(1, BUFFER_BYTES);
  if (buffer == NULL) {
    perror("calloc");
    return EXIT_FAILURE;
  }
  rdmapin_device* device = NULL;
  rdmapin_cache* cache = NULL;
  rdmapin_stats stats = {.struct_size = sizeof stats};

  /* With a protection domain of your own, call rdmapin_device_from_pd from <rdmapin/verbs.h>. */
  int status = rdmapin_device_open("auto", &device);
  if (status == 0) status = rdmapin_cache_create(&device, 1, NULL, &cache);
  for (int round = 0; status == 0 && round < ROUNDS; ++round) {
    status = offer_to_peer(cache, buffer, BUFFER_BYTES);
  }
  if (status == 0) status = rdmapin_cache_stats(cache, &stats);

  if (status == 0) {
    printf("misses: %" PRIu64 ", hits: %" PRIu64 "\n", stats.misses, stats.hits);
  } else {
    const rdmapin_error* error = rdmapin_last_error();
    (void)fprintf(stderr, "%s: %s\n%s\n", error->cause, error->message, error->remedy);
  }

  free(buffer); /* No call is needed first: the cache sees memory go away. */
  if (cache != NULL) rdmapin_cache_destroy(cache);
  if (device != NULL) rdmapin_device_close(device);
  return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
