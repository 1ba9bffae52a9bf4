#include "diagnose/queue_pairs.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <cerrno>

#if __has_include(<rdma/rdma_cma.h>)
#include <rdma/rdma_cma.h>
#endif

namespace rdmapin::core {
namespace {

constexpr std::uint8_t kMostRetries = 7;    // as an RNR count: without end
constexpr std::uint8_t kLargestTimer = 31;  // five bits
constexpr std::uint8_t kAckTimeout = 14;    // 4.096 us * 2^14: 67 ms
constexpr std::uint8_t kRnrTimer = 12;      // 0.64 ms

// librdmacm's ABI fixes these, so a build without its header loses nothing.
constexpr std::size_t kRetryCountOffset = sizeof(void*) + 4;
constexpr std::size_t kRnrRetryCountOffset = sizeof(void*) + 5;
#if __has_include(<rdma/rdma_cma.h>)
static_assert(offsetof(rdma_conn_param, retry_count) == kRetryCountOffset);
static_assert(offsetof(rdma_conn_param, rnr_retry_count) == kRnrRetryCountOffset);
#endif

struct AttributeRule {
  int mask;
  const char* field;
  std::size_t offset;
  std::uint8_t largest, safe_value;
  const char* if_zero;
};

constexpr AttributeRule kAttributeRules[] = {
    {IBV_QP_RNR_RETRY, "rnr_retry", offsetof(ibv_qp_attr, rnr_retry), kMostRetries, kMostRetries,
     "a peer that takes a page fault answers \"receiver not ready\", and this queue pair would "
     "fail at the first such answer"},
    {IBV_QP_RETRY_CNT, "retry_cnt", offsetof(ibv_qp_attr, retry_cnt), kMostRetries, kMostRetries,
     "a packet dropped during a page fault would never be sent again"},
    {IBV_QP_TIMEOUT, "timeout", offsetof(ibv_qp_attr, timeout), kLargestTimer, kAckTimeout,
     "that means no timeout, so a request whose answer is dropped during a page fault could wait "
     "for ever"},
    {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", offsetof(ibv_qp_attr, min_rnr_timer), kLargestTimer,
     kRnrTimer,
     "that is the longest delay and not the shortest, so each page fault here could stall the peer "
     "for 655 ms"},
};

std::uint8_t byte_at(const void* settings, std::size_t offset) {
  return static_cast<const std::uint8_t*>(settings)[offset];
}

}  // namespace

std::vector<RetryTrap> find_traps(const ibv_qp_attr& attributes, int mask) {
  std::vector<RetryTrap> traps;
  for (const AttributeRule& rule : kAttributeRules) {
    if ((mask & rule.mask) == 0) continue;
    const std::uint8_t value = byte_at(&attributes, rule.offset);
    if (value != 0 && value <= rule.largest) continue;
    traps.push_back({rule.field, rule.offset, value, rule.safe_value,
                     value == 0 ? rule.if_zero
                                : "that is too large for the field, and a driver may refuse it or "
                                  "keep only its low bits"});
  }
  return traps;
}

// The kernel's connection manager gives each side the RNR count that the other side sent, and both
// sides the connecting side's retry count. It lowers counts above 7 to 7, so those are safe.
std::vector<RetryTrap> find_traps(const rdma_conn_param& parameters, CmCall call) {
  std::vector<RetryTrap> traps;
  if (byte_at(&parameters, kRnrRetryCountOffset) == 0) {
    traps.push_back({"rnr_retry_count", kRnrRetryCountOffset, 0, kMostRetries,
                     "it becomes rnr_retry of the peer's queue pair, which would fail as soon as a "
                     "page fault here answers \"receiver not ready\""});
  }
  if (call == CmCall::connect && byte_at(&parameters, kRetryCountOffset) == 0) {
    traps.push_back({"retry_count", kRetryCountOffset, 0, kMostRetries,
                     "it becomes retry_cnt of both queue pairs, so a packet dropped during a page "
                     "fault would never be sent again"});
  }
  return traps;
}

void correct(void* settings, std::span<const RetryTrap> traps) {
  for (const RetryTrap& trap : traps) {
    static_cast<std::uint8_t*>(settings)[trap.offset] = trap.safe_value;
  }
}

Error refusal_of(std::span<const RetryTrap> traps) {
  Error error{-EINVAL, Cause::odp_rnr_retry};
  for (const RetryTrap& trap : traps) {
    const bool first = error.message.empty();
    error.message +=
        fmt::format("{}{} is {}: {}", first ? "" : "; ", trap.field, trap.value, trap.reason);
    error.remedy += fmt::format("{}{} to {}", first ? "set " : ", ", trap.field, trap.safe_value);
  }
  return error;
}

}  // namespace rdmapin::core
