// Mappings and limits must be read before the program reacts to a failure, so librdmapin is loaded
// into the process. That happens at the first failure: a program without one never gets it.
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <rdmapin/diagnose.h>
#include <rdmapin/verbs.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "preload.h"

#define FUNCTION(library, name) ((__typeof__(&(name)))dlsym(library, #name))

__attribute__((noinline)) static void* load_library(void) {
  static void* _Atomic library;
  if (library != NULL) return library;
  Dl_info self;
  char path[PATH_MAX + sizeof RDMAPIN_LIBRARY];
  if (!dladdr((void*)&library, &self) || realpath(self.dli_fname, path) == NULL) return NULL;
  memcpy(basename(path), RDMAPIN_LIBRARY, sizeof RDMAPIN_LIBRARY);
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library;
}

void record_diagnosis(Record* record, struct ibv_pd* pd, const void* real_reg_mr, uint64_t address,
                      uint64_t length, unsigned access, int error) {
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  void* const library = load_library();
  if (library != NULL) {
    // The card is asked for its limits only through the libibverbs that opened it.
    rdmapin_device* device = NULL;
    if (dlsym(library, "ibv_reg_mr_iova2") == real_reg_mr) {
      FUNCTION(library, rdmapin_device_from_pd)(pd, &device);
    }
    const rdmapin_diagnosis* found = NULL;
    FUNCTION(library, rdmapin_diagnose)
    (device, (const void*)address, length, access, error, &found);
    if (found != NULL) {
      record_text(record, "cause", found->error->cause);
      record_number(record, "certain", found->certain != 0);
      record_text(record, "remedy", found->error->remedy);
      record_text(record, "message", found->error->message);
    }
    if (device != NULL) FUNCTION(library, rdmapin_device_close)(device);
  }
  dlerror();
  pthread_setcancelstate(cancellation, NULL);
}
