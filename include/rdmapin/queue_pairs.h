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

/* Checks the retry settings meant for ibv_modify_qp. Only fields in the mask count.
 * -EINVAL: a page fault would break or stall the connection. The cause is "odp-rnr-retry". */
RDMAPIN_API int rdmapin_check_qp_attr(const struct ibv_qp_attr *attr, int mask);
/* Corrects the retry settings meant for ibv_modify_qp. It changes the fields that
 * rdmapin_check_qp_attr refuses, and no others. out lists them, and may be NULL.
 * -EINVAL: out->struct_size is not set. Nothing has changed. */
RDMAPIN_API int rdmapin_correct_qp_attr(struct ibv_qp_attr *attr, int mask,
                                        rdmapin_corrections *out);

/* Which call the parameters are for. */
enum { RDMAPIN_CM_CONNECT = 1, RDMAPIN_CM_ACCEPT = 2 };

/* Checks the retry settings meant for rdma_connect or rdma_accept. call is RDMAPIN_CM_CONNECT or
 * RDMAPIN_CM_ACCEPT. Use it on both sides: each side's rnr_retry_count governs the other side's
 * queue pair.
 * -EINVAL: a page fault would break or stall the connection (the cause is "odp-rnr-retry"), or call
 * is neither. */
RDMAPIN_API int rdmapin_check_conn_param(const struct rdma_conn_param *param, int call);
/* Corrects the retry settings meant for rdma_connect or rdma_accept. It changes the fields that
 * rdmapin_check_conn_param refuses, and no others. Use it on both sides. out lists the changes, and
 * may be NULL.
 * -EINVAL: call is neither RDMAPIN_CM_CONNECT nor RDMAPIN_CM_ACCEPT, or out->struct_size is not
 * set. */
RDMAPIN_API int rdmapin_correct_conn_param(struct rdma_conn_param *param, int call,
                                           rdmapin_corrections *out);

/* ---- Completions ---- */

typedef struct rdmapin_completion_summary {
  size_t struct_size; /* set by the caller, to sizeof */
  size_t index;       /* of the first real error, else of the first flush, else the batch's size */
  size_t errors;      /* failures other than flushes */
  size_t flushes;
} rdmapin_completion_summary;

/* Explains the failures in a batch of completions. It takes what ibv_poll_cq filled in and
 * returned. out may be NULL, and is filled unless an argument is wrong.
 * Returns 0 if all succeeded; otherwise a negative errno, and rdmapin_last_error explains.
 * -EIO: one failed, other than by a flush. The first such is explained.
 * -ECANCELED: the only failures are flushes. The cause is "flush-after-error".
 * -EINVAL: count is negative, which means that polling failed. */
RDMAPIN_API int rdmapin_check_completions(const struct ibv_wc *completions, int count,
                                          rdmapin_completion_summary *out);

#ifdef __cplusplus
}
#endif

#endif
