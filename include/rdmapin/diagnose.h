/* Why a registration failed: rdmapin's, or one that the program made itself. */
#ifndef RDMAPIN_DIAGNOSE_H
#define RDMAPIN_DIAGNOSE_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A cause that was weighed. This struct never changes size. */
typedef struct rdmapin_finding {
  const char *cause;  /* a stable id, such as "memlock-limit" */
  const char *reason; /* the numbers for it, or against it */
  const char *remedy; /* empty for a cause that is ruled out */
} rdmapin_finding;

/* The library owns it. Fields may be appended. */
typedef struct rdmapin_diagnosis {
  const rdmapin_error *error;        /* the verdict; its cause is "unknown" if none stands out */
  int certain;                       /* whether the evidence proves the first candidate */
  const rdmapin_finding *candidates; /* likeliest first */
  size_t candidate_count;
  const rdmapin_finding *ruled_out;
  size_t ruled_out_count;
} rdmapin_diagnosis;

/* Diagnoses the caller's own failed ibv_reg_mr. It takes that call's addr, length and IBV_ACCESS_*
 * flags, and the errno that it left (of either sign). Call it at once, before memory or limits
 * change. It registers nothing, never touches the memory, and leaves errno as it was. device may be
 * NULL; one from rdmapin_device_from_pd adds the card's limits.
 * Returns 0 when there is a diagnosis, which becomes this thread's latest failure and is valid
 * until the next; otherwise a negative errno.
 * -EINVAL: error is 0, or is no errno. */
RDMAPIN_API int rdmapin_diagnose(const rdmapin_device *device, const void *addr, size_t length,
                                 uint32_t access, int error, const rdmapin_diagnosis **out);

/* Gives the reasoning behind this thread's latest failure. The library owns it, and it is valid as
 * long as rdmapin_last_error is.
 * Returns NULL unless that failure is a registration that a device refused. */
RDMAPIN_API const rdmapin_diagnosis *rdmapin_last_diagnosis(void);

#ifdef __cplusplus
}
#endif

#endif
