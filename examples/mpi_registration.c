/* A register and deregister pair in the style of an Open MPI BTL, with rdmapin in the place of
 * the rcache and its memory hooks.
 *
 *   cc mpi_registration.c $(pkg-config --cflags --libs rdmapin liburing) */
#include <inttypes.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "stand_in_card.h"

/* The values of MCA_BTL_REG_FLAG_*. In verbs and rdmapin, 2 is remote write and 4 remote read. */
enum {
  REG_FLAG_LOCAL_WRITE = 1,
  REG_FLAG_REMOTE_READ = 2,
  REG_FLAG_REMOTE_WRITE = 4,
  REG_FLAG_REMOTE_ATOMIC = 8
};

enum { MESSAGE_BYTES = 64 * 1024, ROUNDS = 4 };

struct btl {
  rdmapin_device* device;
  rdmapin_cache* cache;
};

/* Peers are sent lease.first.remote_addr and lease.first.keys.rkey. */
struct handle {
  rdmapin_lease lease;
};

/* A cast would let peers write what they were meant to read. */
static uint32_t rights_for(uint32_t flags) {
  uint32_t rights = 0;
  if (flags & REG_FLAG_LOCAL_WRITE) rights |= RDMAPIN_LOCAL_WRITE;
  if (flags & REG_FLAG_REMOTE_READ) rights |= RDMAPIN_REMOTE_READ;
  if (flags & REG_FLAG_REMOTE_WRITE) rights |= RDMAPIN_REMOTE_WRITE;
  if (flags & REG_FLAG_REMOTE_ATOMIC) rights |= RDMAPIN_REMOTE_ATOMIC;
  return rights;
}

/* NULL on failure, as btl_register_mem. */
static struct handle* register_mem(const struct btl* btl, void* base, size_t size, uint32_t flags) {
  struct handle* handle = malloc(sizeof *handle);
  if (handle == NULL) return NULL;
  if (rdmapin_acquire(btl->cache, base, size, rights_for(flags), &handle->lease) == 0)
    return handle;
  const rdmapin_error* error = rdmapin_last_error();
  (void)fprintf(stderr, "%s: %s\n%s\n", error->cause, error->message, error->remedy);
  free(handle);
  return NULL;
}

/* The registration is kept, as with mpi_leave_pinned. */
static int deregister_mem(struct handle* handle) {
  const int status = rdmapin_release(&handle->lease);
  free(handle);
  return status;
}

static void get(const struct btl* btl, unsigned char* local, unsigned char* remote, size_t seed) {
  fill(remote, MESSAGE_BYTES, seed);
  struct handle* source = register_mem(btl, remote, MESSAGE_BYTES, REG_FLAG_REMOTE_READ);
  struct handle* target = register_mem(btl, local, MESSAGE_BYTES, REG_FLAG_LOCAL_WRITE);
  if (source == NULL || target == NULL) die("register_mem", "failed");
  transfer(btl->device, &source->lease.first, &target->lease.first, MESSAGE_BYTES);
  check_rdmapin(deregister_mem(target));
  check_rdmapin(deregister_mem(source));
  expect_bytes(local, MESSAGE_BYTES, seed, "get");
}

static bool is_kept_with(const struct btl* btl, const void* base, uint32_t right) {
  rdmapin_lease lease;
  return rdmapin_acquire(btl->cache, base, MESSAGE_BYTES, right | RDMAPIN_CACHED_ONLY, &lease) ==
             0 &&
         rdmapin_release(&lease) == 0;
}

static unsigned char* map_buffer(void* address) {
  void* buffer = mmap(address, MESSAGE_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (address != NULL ? MAP_FIXED : 0), -1, 0);
  if (buffer == MAP_FAILED) die("mmap", "out of memory");
  return buffer;
}

int main(void) {
  struct btl btl = {.device = open_stand_in()};
  check_rdmapin(rdmapin_cache_create(&btl.device, 1, NULL, &btl.cache));
  unsigned char* local = map_buffer(NULL);
  unsigned char* remote = map_buffer(NULL);

  for (size_t round = 0; round < ROUNDS; ++round) get(&btl, local, remote, round);
  const rdmapin_stats stats = stats_of(btl.cache);
  printf("%d gets arrived intact, with %" PRIu64 " registrations\n", ROUNDS, stats.registrations);

  if (stats.uncached != 0) {
    printf("nothing was kept: %s\n", stats.uncached_reason);
  } else if (is_kept_with(&btl, remote, RDMAPIN_REMOTE_READ) &&
             !is_kept_with(&btl, remote, RDMAPIN_REMOTE_WRITE)) {
    printf("flag %d gave remote read, and not remote write\n", REG_FLAG_REMOTE_READ);
  } else {
    die("register_mem", "the wrong rights were given");
  }

  /* No hook tells the cache. The old key would move the old pages' bytes. */
  get(&btl, local, map_buffer(remote), ROUNDS);
  printf("new memory at the same address arrived intact\n");

  check_rdmapin(rdmapin_cache_destroy(btl.cache));
  check_rdmapin(rdmapin_device_close(btl.device));
  munmap(local, MESSAGE_BYTES);
  munmap(remote, MESSAGE_BYTES);
  return EXIT_SUCCESS;
}
