#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/error.hpp"

struct ibv_qp_attr;
struct rdma_conn_param;

namespace rdmapin::core {

// A one-byte field whose value would let a page fault break or stall a connection.
struct RetryTrap {
  const char* field;
  std::size_t offset;  // in its struct
  std::uint8_t value, safe_value;
  const char* reason;
};

enum class CmCall : std::uint8_t { connect, accept };

std::vector<RetryTrap> find_traps(const ibv_qp_attr& attributes, int mask);
std::vector<RetryTrap> find_traps(const rdma_conn_param& parameters, CmCall call);

// `settings` is the struct in which the traps were found.
void correct(void* settings, std::span<const RetryTrap> traps);

Error refusal_of(std::span<const RetryTrap> traps);

}  // namespace rdmapin::core
