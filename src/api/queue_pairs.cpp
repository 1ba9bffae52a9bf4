#include "diagnose/queue_pairs.hpp"

#include <fmt/core.h>
#include <rdmapin/queue_pairs.h>

#include "api/handles.hpp"
#include "diagnose/completions.hpp"

using namespace rdmapin::core;

namespace {

int refuse_any(std::span<const RetryTrap> traps) {
  return traps.empty() ? 0 : fail(refusal_of(traps));
}

int correct_all(void* settings, std::span<const RetryTrap> traps, rdmapin_corrections* out) {
  rdmapin_corrections made{};
  for (const RetryTrap& trap : traps) {
    made.items[made.count++] = {trap.field, trap.value, trap.safe_value,
                                id_of(Cause::odp_rnr_retry), trap.reason};
  }
  // A bad `out` is refused before anything is changed.
  if (const int code = out != nullptr ? copy_out(made, out) : 0) return code;
  correct(settings, traps);
  return 0;
}

Result<std::vector<RetryTrap>> traps_for_call(const rdma_conn_param& param, int call) {
  if (call == RDMAPIN_CM_CONNECT) return find_traps(param, CmCall::connect);
  if (call == RDMAPIN_CM_ACCEPT) return find_traps(param, CmCall::accept);
  return invalid_argument(fmt::format("call is {}", call),
                          "pass RDMAPIN_CM_CONNECT or RDMAPIN_CM_ACCEPT");
}

}  // namespace

int rdmapin_check_qp_attr(const ibv_qp_attr* attr, int mask) {
  return guarded([&] {
    if (attr == nullptr) return fail_null("attr");
    return refuse_any(find_traps(*attr, mask));
  });
}

int rdmapin_correct_qp_attr(ibv_qp_attr* attr, int mask, rdmapin_corrections* out) {
  return guarded([&] {
    if (attr == nullptr) return fail_null("attr");
    return correct_all(attr, find_traps(*attr, mask), out);
  });
}

int rdmapin_check_conn_param(const rdma_conn_param* param, int call) {
  return guarded([&] {
    if (param == nullptr) return fail_null("param");
    const auto traps = traps_for_call(*param, call);
    return traps ? refuse_any(*traps) : fail(traps.error());
  });
}

int rdmapin_correct_conn_param(rdma_conn_param* param, int call, rdmapin_corrections* out) {
  return guarded([&] {
    if (param == nullptr) return fail_null("param");
    const auto traps = traps_for_call(*param, call);
    return traps ? correct_all(param, *traps, out) : fail(traps.error());
  });
}

int rdmapin_check_completions(const ibv_wc* completions, int count,
                              rdmapin_completion_summary* out) {
  return guarded([&] {
    if (count < 0) {
      return fail(invalid_argument(
          fmt::format("count is {}, which from ibv_poll_cq means that polling failed", count),
          "read the asynchronous events: the completion queue may have overflowed"));
    }
    if (completions == nullptr && count > 0) return fail_null("completions");
    const std::span batch(completions, static_cast<std::size_t>(count));
    const CompletionSummary summary = summarize(batch);
    const rdmapin_completion_summary view{
        .index = summary.index, .errors = summary.errors, .flushes = summary.flushes};
    if (const int code = out != nullptr ? copy_out(view, out) : 0) return code;
    return summary.index == batch.size() ? 0 : fail(explain_failure(batch, summary));
  });
}
