#include "diagnose/completions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace rdmapin::core {
namespace {

struct Meaning {
  ibv_wc_status status;
  const char* name;
  Cause cause;  // unknown where the status has several, and cannot tell them apart
  const char* what;
  const char* remedy;
};

constexpr const char* kAskTheDriver =
    "read the asynchronous events and the kernel log on both hosts, and look up vendor_err for "
    "this card";
constexpr const char* kDatagramOnly = "it belongs to reliable datagram queue pairs";

#define STATUS(name) name, #name
constexpr Meaning kMeanings[] = {
    {STATUS(IBV_WC_LOC_LEN_ERR), Cause::invalid_argument,
     "the message is longer than the posted receive buffer, or than the port allows",
     "post receive buffers as long as the longest message, and keep within the port's max_msg_sz"},
    {STATUS(IBV_WC_LOC_QP_OP_ERR), Cause::invalid_argument,
     "the request does not fit this queue pair",
     "check its opcode, flags and scatter entries against the queue pair's type and limits"},
    {STATUS(IBV_WC_LOC_PROT_ERR), Cause::unknown,
     "a local buffer is not covered by its lkey, with the rights needed",
     "hold the lease until the completion; check the range, the protection domain and "
     "RDMAPIN_LOCAL_WRITE; keep on-demand memory mapped"},
    {STATUS(IBV_WC_MW_BIND_ERR), Cause::invalid_argument, "a memory window could not be bound",
     "register the region with IBV_ACCESS_MW_BIND, and keep the window within its range and "
     "rights"},
    {STATUS(IBV_WC_BAD_RESP_ERR), Cause::unknown, "the peer answered with an unexpected opcode",
     "check that both sides agree on queue pair numbers, sequence numbers and the path MTU"},
    {STATUS(IBV_WC_LOC_ACCESS_ERR), Cause::unknown,
     "the peer's write with immediate data was refused by this side's region",
     "hold the lease while the peer uses its rkey, and acquire it with RDMAPIN_REMOTE_WRITE"},
    {STATUS(IBV_WC_REM_INV_REQ_ERR), Cause::invalid_argument, "the peer found the request invalid",
     "check the peer's qp_access_flags, max_dest_rd_atomic and receive buffer length, and that "
     "atomics are aligned to 8 bytes"},
    {STATUS(IBV_WC_REM_ACCESS_ERR), Cause::unknown,
     "the peer refused the rkey, the range or the operation",
     "the peer must hold the lease while its rkey is in use, acquire it with the remote right "
     "needed, and keep on-demand memory mapped; check the remote address and length"},
    {STATUS(IBV_WC_REM_OP_ERR), Cause::unknown,
     "the peer could not carry out the request, often because of a bad receive buffer",
     "read the peer's first failed completion, and check the lkey and rights of its receive "
     "buffers"},
    {STATUS(IBV_WC_RETRY_EXC_ERR), Cause::unknown,
     "the peer did not answer: it is gone, unreachable, not connected yet, or its queue pair has "
     "failed",
     "check the peer, the GID index and the path MTU; with on-demand paging, raise timeout and "
     "retry_cnt and call rdmapin_prefetch first"},
    {STATUS(IBV_WC_RNR_RETRY_EXC_ERR), Cause::odp_rnr_retry,
     "the peer had no receive posted or was taking a page fault, and this side ran out of retries",
     "set rnr_retry to 7 on this queue pair (with rdma_cm, rnr_retry_count on the peer); on the "
     "peer, post receives first and call rdmapin_prefetch on on-demand buffers"},
    {STATUS(IBV_WC_REM_ABORT_ERR), Cause::unknown, "the peer abandoned the operation",
     "read the peer's completions and asynchronous events"},
    {STATUS(IBV_WC_FATAL_ERR), Cause::unknown, "the device had a fatal error", kAskTheDriver},
    {STATUS(IBV_WC_RESP_TIMEOUT_ERR), Cause::unknown, "no response came in time",
     "check that the peer is running and that the link is up"},
    {STATUS(IBV_WC_GENERAL_ERR), Cause::unknown, "the driver has no closer status for it",
     kAskTheDriver},
    {STATUS(IBV_WC_TM_ERR), Cause::unknown, "a tag-matching operation failed",
     "check the tag list's handles, and that the unexpected-message count is in step"},
    {STATUS(IBV_WC_TM_RNDV_INCOMPLETE), Cause::unknown,
     "the card matched a rendezvous request but did not fetch its data",
     "finish the rendezvous in software, or post a buffer that is long enough"},
    {STATUS(IBV_WC_LOC_EEC_OP_ERR), Cause::unknown, kDatagramOnly, kAskTheDriver},
    {STATUS(IBV_WC_LOC_RDD_VIOL_ERR), Cause::unknown, kDatagramOnly, kAskTheDriver},
    {STATUS(IBV_WC_REM_INV_RD_REQ_ERR), Cause::unknown, kDatagramOnly, kAskTheDriver},
    {STATUS(IBV_WC_INV_EECN_ERR), Cause::unknown, kDatagramOnly, kAskTheDriver},
    {STATUS(IBV_WC_INV_EEC_STATE_ERR), Cause::unknown, kDatagramOnly, kAskTheDriver},
};
#undef STATUS

constexpr Meaning kUnlisted{IBV_WC_GENERAL_ERR, "an unlisted error", Cause::unknown,
                            "rdmapin does not know this status", kAskTheDriver};

// As a number, because a newer driver may give one that is outside the enum.
unsigned status_of(const ibv_wc& completion) {
  unsigned status = 0;
  static_assert(sizeof status == sizeof completion.status);
  std::memcpy(&status, &completion.status, sizeof status);
  return status;
}

bool is_flush(const ibv_wc& completion) { return status_of(completion) == IBV_WC_WR_FLUSH_ERR; }

const Meaning& meaning_of(const ibv_wc& completion) {
  for (const Meaning& meaning : kMeanings) {
    if (meaning.status == status_of(completion)) return meaning;
  }
  return kUnlisted;
}

// A failed completion's other fields, its opcode included, are undefined.
std::string numbers_of(const ibv_wc& completion) {
  return fmt::format("status {}, wr_id {}, queue pair {}, vendor_err {:#x}", status_of(completion),
                     completion.wr_id, completion.qp_num, completion.vendor_err);
}

Error explain_flushes(std::span<const ibv_wc> batch, const CompletionSummary& summary) {
  return {
      -ECANCELED, Cause::flush_after_error,
      fmt::format("only flushes: {} of {} completions, the first at index {} ({}); the queue "
                  "pair had already failed or been closed, and the reason is not in this batch",
                  summary.flushes, batch.size(), summary.index, numbers_of(batch[summary.index])),
      "unless it was closed on purpose, look at earlier completions and the queue pair's other "
      "completion queue; at the peer, which may have failed or disconnected; at asynchronous "
      "events (ibv_get_async_event); and for a posted on-demand receive buffer that was "
      "touched too early, before its completion: call rdmapin_prefetch before posting it"};
}

Error explain_error(std::span<const ibv_wc> batch, const CompletionSummary& summary) {
  const ibv_wc& failed = batch[summary.index];
  const Meaning& meaning = meaning_of(failed);
  std::string message =
      fmt::format("the completion at index {} of {} failed with {} ({}): {}", summary.index,
                  batch.size(), meaning.name, numbers_of(failed), meaning.what);
  // Queue pairs may share a completion queue, and an error flushes only its own.
  const auto own = static_cast<std::size_t>(std::ranges::count_if(batch, [&](const ibv_wc& other) {
    return is_flush(other) && other.qp_num == failed.qp_num;
  }));
  if (own > 0) message += fmt::format("; flushed as a consequence: {}", own);
  if (summary.flushes > own) {
    message += fmt::format("; flushed on other queue pairs: {}", summary.flushes - own);
  }
  if (summary.errors > 1) message += fmt::format("; further errors: {}", summary.errors - 1);
  return {-EIO, meaning.cause, std::move(message), meaning.remedy};
}

}  // namespace

CompletionSummary summarize(std::span<const ibv_wc> batch) {
  CompletionSummary summary{.index = batch.size()};
  for (std::size_t index = 0; index < batch.size(); ++index) {
    if (status_of(batch[index]) == IBV_WC_SUCCESS) continue;
    const bool flush = is_flush(batch[index]);
    if (summary.errors == 0 && (!flush || summary.flushes == 0)) summary.index = index;
    ++(flush ? summary.flushes : summary.errors);
  }
  return summary;
}

Error explain_failure(std::span<const ibv_wc> batch, const CompletionSummary& summary) {
  return summary.errors > 0 ? explain_error(batch, summary) : explain_flushes(batch, summary);
}

}  // namespace rdmapin::core
