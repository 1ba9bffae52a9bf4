/* A fixed heap in the style of Chapel's runtime: as much as fits is registered once at start-up,
 * and the allocator works inside it.
 *
 *   cc fixed_heap.c $(pkg-config --cflags --libs rdmapin liburing)
 *   ./a.out [MIB]    (the most to take; 2 by default) */
#include <inttypes.h>
#include <rdmapin/arena.h>

#include "stand_in_card.h"

enum { DEFAULT_MIB = 2, SMALLEST_HEAP = 256 * 1024, ARRAY_BYTES = 32 * 1024, ALIGNMENT = 64 };

struct runtime {
  rdmapin_device* device;
  rdmapin_cache* cache;
  rdmapin_arena* heap;
  unsigned char* base;
  uint64_t size, used;
};

static void make_heap(struct runtime* self, uint64_t wanted) {
  const rdmapin_arena_options options = {.struct_size = sizeof options,
                                         .size = wanted,
                                         .min_size = SMALLEST_HEAP,
                                         .rights = RDMAPIN_REMOTE_READ | RDMAPIN_REMOTE_WRITE};
  check_rdmapin(rdmapin_arena_create(self->cache, &options, &self->heap));

  rdmapin_arena_info info = {.struct_size = sizeof info};
  check_rdmapin(rdmapin_arena_query(self->heap, &info));
  self->base = info.addr;
  self->size = info.size;
  printf("heap: %" PRIu64 " of %" PRIu64 " KiB, on pages of %" PRIu64 " KiB\n", info.size / 1024,
         wanted / 1024, info.page_size / 1024);
  for (size_t step = 0; step < info.passed_over_count; ++step) {
    const rdmapin_error* why = &info.passed_over[step].why;
    printf("passed over: %s: %s\n", why->cause, why->message);
  }

  /* Locales exchange this table once. A heap above the card's largest region has several keys. */
  rdmapin_segment part;
  for (uint64_t offset = 0; offset < info.size; offset += part.length) {
    check_rdmapin(rdmapin_arena_segment(self->heap, 0, offset, &part));
    printf("for peers: 0x%" PRIx64 ", %" PRIu64 " bytes, rkey %" PRIu64 "\n", part.remote_addr,
           part.length, part.keys.rkey);
  }
}

/* A runtime gives base and size to jemalloc or the like. */
static unsigned char* allocate(struct runtime* self, size_t bytes) {
  const uint64_t start = (self->used + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (start > self->size || bytes > self->size - start) die("allocate", "the heap is full");
  self->used = start + bytes;
  return self->base + start;
}

/* The target is in the heap. The source may be anywhere: in the heap it hits with no system call,
 * and elsewhere it is registered and kept, so it needs no bounce buffer. */
static void put(const struct runtime* self, const unsigned char* target, const void* source,
                size_t length) {
  rdmapin_lease lease;
  check_rdmapin(rdmapin_acquire(self->cache, source, length, RDMAPIN_SPLIT, &lease));
  for (uint64_t done = 0; done < length;) {
    rdmapin_segment from;
    rdmapin_segment to;
    check_rdmapin(rdmapin_lease_segment(&lease, 0, done, &from));
    check_rdmapin(
        rdmapin_arena_segment(self->heap, 0, (uint64_t)(target - self->base) + done, &to));
    const uint64_t piece = from.length < to.length ? from.length : to.length;
    transfer(self->device, &from, &to, piece);
    done += piece;
  }
  check_rdmapin(rdmapin_release(&lease));
}

static void put_and_check(struct runtime* self, unsigned char* source, size_t length,
                          const char* what) {
  const uint64_t before = stats_of(self->cache).registrations;
  const unsigned char* target = allocate(self, length);
  fill(source, length, 1);
  put(self, target, source, length);
  expect_bytes(target, length, 1, what);
  printf("%s arrived intact; new registrations: %" PRIu64 "\n", what,
         stats_of(self->cache).registrations - before);
}

static uint64_t wanted_bytes(int count, char** arguments) {
  if (count == 1) return (uint64_t)DEFAULT_MIB << 20;
  char* end = NULL;
  const uint64_t mib = strtoull(arguments[1], &end, 10);
  if (count > 2 || *end != '\0' || mib == 0 || mib > UINT32_MAX) {
    die("usage", "fixed_heap [MIB], where MIB is a whole number of MiB");
  }
  return mib << 20;
}

int main(int count, char** arguments) {
  const uint64_t wanted = wanted_bytes(count, arguments);
  struct runtime self = {.device = open_stand_in()};
  check_rdmapin(rdmapin_cache_create(&self.device, 1, NULL, &self.cache));

  /* A heap that shrinks to fit takes all that may be locked, so this holds some back meanwhile. */
  static unsigned char headroom[64 * 1024];
  rdmapin_lease held;
  check_rdmapin(rdmapin_acquire(self.cache, headroom, sizeof headroom, RDMAPIN_EXACT, &held));
  make_heap(&self, wanted);
  check_rdmapin(rdmapin_release(&held));

  put_and_check(&self, allocate(&self, ARRAY_BYTES), ARRAY_BYTES, "a put from the heap");
  unsigned char local[256];
  put_and_check(&self, local, sizeof local, "a put from the stack");

  check_rdmapin(rdmapin_arena_destroy(self.heap));
  check_rdmapin(rdmapin_cache_destroy(self.cache));
  check_rdmapin(rdmapin_device_close(self.device));
  return EXIT_SUCCESS;
}
