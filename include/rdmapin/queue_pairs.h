/* Retry settings that survive page faults, and explanations of failed completions. These calls only
 * look at what they are given: they need no device, cache or librdmacm. */
#ifndef RDMAPIN_QUEUE_PAIRS_H
#define RDMAPIN_QUEUE_PAIRS_H

#include <rdmapin/rdmapin.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_qp_attr;
struct ibv_wc;
struct rdma_conn_param;

/* ---- Retry settings ---- */

/* The strings are static. */
typedef struct rdmapin_correction {
  const char *field; /* as the struct names it: "rnr_retry" */
  uint32_t was, now;
  const char *cause, *reason;
} rdmapin_correction;

typedef struct rdmapin_corrections {
  size_t struct_size; /* set by the caller, to sizeof */
  size_t count;
  rdmapin_correction items[8];
} rdmapin_corrections;

/* For the arguments of ibv_modify_qp; only fields in the mask count. -EINVAL, with the cause
 * "odp-rnr-retry", if a page fault would break or stall the connection. */
RDMAPIN_API int rdmapin_check_qp_attr(const struct ibv_qp_attr *attr, int mask);
/* Changes the fields that the check refuses, and no others. out may be NULL. */
RDMAPIN_API int rdmapin_correct_qp_attr(struct ibv_qp_attr *attr, int mask,
                                        rdmapin_corrections *out);

/* Which call the parameters are for. */
enum { RDMAPIN_CM_CONNECT = 1, RDMAPIN_CM_ACCEPT = 2 };

/* The same for rdma_connect and rdma_accept. Use them on both sides: each side's rnr_retry_count
 * governs the other side's queue pair. */
RDMAPIN_API int rdmapin_check_conn_param(const struct rdma_conn_param *param, int call);
RDMAPIN_API int rdmapin_correct_conn_param(struct rdma_conn_param *param, int call,
                                           rdmapin_corrections *out);

/* ---- Completions ---- */

typedef struct rdmapin_completion_summary {
  size_t struct_size; /* set by the caller, to sizeof */
  size_t index;       /* of the first real error, else of the first flush, else the batch's size */
  size_t errors;      /* failures other than flushes */
  size_t flushes;
} rdmapin_completion_summary;

/* Takes what ibv_poll_cq filled in and returned. 0 if all succeeded; -EIO, explaining the first
 * error that is not a flush; or -ECANCELED, with the cause "flush-after-error", if the only
 * failures are flushes. out is filled in all three cases, and may be NULL. */
RDMAPIN_API int rdmapin_check_completions(const struct ibv_wc *completions, int count,
                                          rdmapin_completion_summary *out);

#ifdef __cplusplus
}
#endif

#endif
