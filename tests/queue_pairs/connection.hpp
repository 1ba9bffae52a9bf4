#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/cache.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {

inline constexpr int kRtrRetryFields = IBV_QP_MIN_RNR_TIMER;
inline constexpr int kRtsRetryFields = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;

// One end of a reliable connection, with a completion queue of its own. Failures throw.
class Endpoint {
 public:
  explicit Endpoint(ibv_pd* pd) : queue_(ibv_create_cq(pd->context, 16, nullptr, nullptr, 0)) {
    require(queue_ != nullptr, "ibv_create_cq");
    ibv_qp_init_attr attributes{.send_cq = queue_.get(),
                                .recv_cq = queue_.get(),
                                .cap = {8, 8, 1, 1},
                                .qp_type = IBV_QPT_RC,
                                .sq_sig_all = 1};
    pair_.reset(ibv_create_qp(pd, &attributes));
    require(pair_ != nullptr, "ibv_create_qp");
  }

  std::uint32_t number() const { return pair_->qp_num; }

  // `attributes` brings the retry settings.
  void connect(const Endpoint& peer, const ibv_ah_attr& address, ibv_qp_attr attributes) {
    attributes.port_num = address.port_num;
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    attributes.ah_attr = address;
    attributes.path_mtu = IBV_MTU_1024;
    attributes.dest_qp_num = peer.number();
    move_to(IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(IBV_QPS_RTR, attributes,
            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                IBV_QP_MAX_DEST_RD_ATOMIC | kRtrRetryFields);
    move_to(IBV_QPS_RTS, attributes, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | kRtsRetryFields);
  }

  void close() { move_to(IBV_QPS_ERR, {}, 0); }

  // One request for each lease, as a single list, numbered from 0. A write is onto itself.
  void post(ibv_wr_opcode opcode, const std::vector<const Lease*>& leases) {
    std::vector<ibv_sge> elements(leases.size());
    std::vector<ibv_send_wr> requests(leases.size());
    for (std::size_t i = 0; i < leases.size(); ++i) {
      elements[i] = element_of(*leases[i]);
      requests[i] = {.wr_id = i, .sg_list = &elements[i], .num_sge = 1, .opcode = opcode};
      requests[i].wr.rdma = {elements[i].addr, static_cast<std::uint32_t>(leases[i]->key())};
      if (i > 0) requests[i - 1].next = &requests[i];
    }
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(pair_.get(), requests.data(), &refused) == 0, "ibv_post_send");
  }

  void post_receive(const Lease& lease) {
    ibv_sge element = element_of(lease);
    ibv_recv_wr request{.sg_list = &element, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(pair_.get(), &request, &refused) == 0, "ibv_post_recv");
  }

  bool is_quiet() {
    ibv_wc completion{};
    return ibv_poll_cq(queue_.get(), 1, &completion) == 0;
  }

  std::vector<ibv_wc> await(std::size_t count) {
    std::vector<ibv_wc> batch;
    const auto complete = [&] {
      ibv_wc completion{};
      while (ibv_poll_cq(queue_.get(), 1, &completion) == 1) batch.push_back(completion);
      return batch.size() >= count;
    };
    require(eventually(complete), "waiting for completions");
    return batch;
  }

 private:
  struct Destroy {
    void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
    void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  };

  static void require(bool worked, const std::string& step) {
    if (!worked) throw std::runtime_error(step + " failed");
  }

  static ibv_sge element_of(const Lease& lease) {
    const rdmapin_segment& segment = lease.first();
    return {reinterpret_cast<std::uintptr_t>(segment.addr),
            static_cast<std::uint32_t>(segment.length),
            static_cast<std::uint32_t>(segment.keys.lkey)};
  }

  void move_to(ibv_qp_state state, ibv_qp_attr attributes, int fields) {
    attributes.qp_state = state;
    require(ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE | fields) == 0, "ibv_modify_qp");
  }

  std::unique_ptr<ibv_cq, Destroy> queue_;
  std::unique_ptr<ibv_qp, Destroy> pair_;
};

// Port 1's own RoCE address over IPv4. False if it has none.
inline bool find_own_address(ibv_context* context, ibv_ah_attr& out) {
  for (std::uint8_t index = 0; index < 32; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, 1, index, &entry, 0) != 0) continue;
    in6_addr address{};
    std::memcpy(&address, entry.gid.raw, sizeof address);
    if (!IN6_IS_ADDR_V4MAPPED(&address)) continue;
    out = {.grh = {.dgid = entry.gid, .sgid_index = index, .hop_limit = 1},
           .is_global = 1,
           .port_num = 1};
    return true;
  }
  return false;
}

}  // namespace rdmapin::test
