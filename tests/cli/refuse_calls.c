/* Usage: refuse_calls CALL[,CALL...] PROGRAM [ARGS...]
 * Runs the program with those system calls giving EPERM, as a container's seccomp profile does. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SKIP = 77, BROKEN = 125 };

int main(int argc, char** argv) {
  if (argc < 3) return BROKEN;
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (char* name = strtok(argv[1], ","); name != NULL; name = strtok(NULL, ",")) {
    const int number = seccomp_syscall_resolve_name(name);
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 0) != 0) return BROKEN;
  }
  if (seccomp_load(filter) != 0) return SKIP;
  execvp(argv[2], argv + 2);
  perror(argv[2]);
  return BROKEN;
}
