/* How the C examples stop on a failure, and tell that the right bytes arrived. */
#ifndef CHECKS_H
#define CHECKS_H

#include <rdmapin/rdmapin.h>
#include <stdio.h>
#include <stdlib.h>

static inline void die(const char* what, const char* why) {
  (void)fprintf(stderr, "%s: %s\n", what, why);
  exit(EXIT_FAILURE);
}

static inline void check_rdmapin(int status) {
  if (status == 0) return;
  const rdmapin_error* error = rdmapin_last_error();
  (void)fprintf(stderr, "%s: %s\n%s\n", error->cause, error->message, error->remedy);
  exit(EXIT_FAILURE);
}

static inline rdmapin_stats stats_of(rdmapin_cache* cache) {
  rdmapin_stats stats = {.struct_size = sizeof stats};
  check_rdmapin(rdmapin_cache_stats(cache, &stats));
  return stats;
}

static inline unsigned char pattern_byte(size_t index, size_t seed) {
  return (unsigned char)((index + seed) % 251);
}

static inline void fill(unsigned char* bytes, size_t length, size_t seed) {
  for (size_t index = 0; index < length; ++index) bytes[index] = pattern_byte(index, seed);
}

static inline void expect_bytes(const unsigned char* bytes, size_t length, size_t seed,
                                const char* operation) {
  for (size_t index = 0; index < length; ++index) {
    if (bytes[index] != pattern_byte(index, seed)) die(operation, "wrong bytes arrived");
  }
}

#endif
