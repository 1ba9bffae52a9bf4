// Retry settings and failed completions for C++20. The C header documents each call.
#ifndef RDMAPIN_QUEUE_PAIRS_HPP
#define RDMAPIN_QUEUE_PAIRS_HPP

#include <rdmapin/queue_pairs.h>

#include <rdmapin/rdmapin.hpp>

namespace rdmapin {
inline namespace v1 {

using CompletionSummary = rdmapin_completion_summary;
using Corrections = rdmapin_corrections;

enum class CmCall : std::uint8_t { connect = RDMAPIN_CM_CONNECT, accept = RDMAPIN_CM_ACCEPT };

inline Status check_qp_attr(const ibv_qp_attr& attr, int mask) {
  return Status::from_code(rdmapin_check_qp_attr(&attr, mask));
}

inline Result<Corrections> correct_qp_attr(ibv_qp_attr& attr, int mask) {
  return Result<Corrections>::from_call([&](Corrections& out) {
    out.struct_size = sizeof out;
    return rdmapin_correct_qp_attr(&attr, mask, &out);
  });
}

inline Status check_conn_param(const rdma_conn_param& param, CmCall call) {
  return Status::from_code(rdmapin_check_conn_param(&param, static_cast<int>(call)));
}

inline Result<Corrections> correct_conn_param(rdma_conn_param& param, CmCall call) {
  return Result<Corrections>::from_call([&](Corrections& out) {
    out.struct_size = sizeof out;
    return rdmapin_correct_conn_param(&param, static_cast<int>(call), &out);
  });
}

// Unlike other results, this one holds its value after a failed completion too.
inline Result<CompletionSummary> check_completions(const ibv_wc* completions, int count) {
  return Result<CompletionSummary>::from_call([&](CompletionSummary& out) {
    out.struct_size = sizeof out;
    return rdmapin_check_completions(completions, count, &out);
  });
}

}  // namespace v1
}  // namespace rdmapin

#endif
