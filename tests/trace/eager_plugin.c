// A plugin that brings libibverbs with it. Its constructor, which runs under the loader's lock,
// waits for a thread that registers; with REFUSE set, that thread also has a call refused.
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>

static struct ibv_pd domain;

void register_once(void) {
  static char buffer[4096];
  struct ibv_mr* const mr = ibv_reg_mr(&domain, buffer, sizeof buffer, 0);
  if (mr == NULL || ibv_dereg_mr(mr) != 0) abort();
}

void fail_once(void) {
  static const char constant[4096] = "read-only";
  if (ibv_reg_mr(&domain, (void*)constant, sizeof constant, IBV_ACCESS_LOCAL_WRITE)) abort();
}

static void* start_up(void* unused) {
  register_once();
  if (getenv("REFUSE") != NULL) fail_once();
  return unused;
}

__attribute__((constructor)) static void wait_for_start_up(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, start_up, NULL) != 0) abort();
  pthread_join(thread, NULL);
}
