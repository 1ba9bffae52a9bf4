// Usage: loader LIBRARY plugin|ibv_reg_mr|ibv_reg_mr_iova2 [ACT]. It is linked to no libibverbs: it
// runs the subject as a plugin, or makes that call through a handle of its own, as NCCL does.
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <string.h>

#undef ibv_reg_mr
#define CALL(name) ((__typeof__(&(name)))dlsym(library, #name))

int act(int argc, char** argv);

// The leaks are on purpose.
const char* __asan_default_options(void) { return "detect_leaks=0"; }

int main(int argc, char** argv) {
  void* const library = argc > 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (library == NULL) return 99;
  if (strcmp(argv[2], "plugin") == 0) return CALL(act)(argc - 2, argv + 2);

  static char buffer[4096];
  int cards = 0;
  struct ibv_pd* const pd =
      CALL(ibv_alloc_pd)(CALL(ibv_open_device)(CALL(ibv_get_device_list)(&cards)[0]));
  struct ibv_mr* const mr =
      strcmp(argv[2], "ibv_reg_mr") == 0
          ? CALL(ibv_reg_mr)(pd, buffer, sizeof buffer, 0)
          : CALL(ibv_reg_mr_iova2)(pd, buffer, sizeof buffer, (uintptr_t)buffer, 0);
  return mr != NULL ? CALL(ibv_dereg_mr)(mr) : 99;
}
