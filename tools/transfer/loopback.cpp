#include "transfer/loopback.hpp"

#include <netinet/in.h>

#include <chrono>
#include <cstring>
#include <optional>
#include <thread>

#include "transfer/movers.hpp"

namespace rdmapin::transfer {
namespace {

// Long, because an emulated machine on a busy host stalls for seconds.
constexpr std::chrono::seconds kCompletionTimeout{30};
constexpr std::uint8_t kAckTimeout = 18;   // 4.096 us * 2^18: about a second
constexpr std::uint8_t kMinRnrTimer = 12;  // 0.64 ms
constexpr std::uint8_t kRetries = 6;       // 7 would mean "for ever" as an RNR count

struct Port {
  std::uint8_t number;
  ibv_port_attr attributes;
};

std::optional<Port> first_active_port(ibv_context* context) {
  ibv_device_attr device{};
  if (ibv_query_device(context, &device) != 0) return std::nullopt;
  for (int number = 1; number <= device.phys_port_cnt; ++number) {
    Port port{static_cast<std::uint8_t>(number), {}};
    if (ibv_query_port(context, port.number, &port.attributes) == 0 &&
        port.attributes.state == IBV_PORT_ACTIVE) {
      return port;
    }
  }
  return std::nullopt;
}

// RoCE's first GID is link-local and made from the MAC address, whether or not the interface has
// that address. One that comes from a configured address is sure to have a route.
int preference(const ibv_gid_entry& entry) {
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
  in6_addr address{};
  std::memcpy(&address, entry.gid.raw, sizeof address);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return 3;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? 1 : 2;
}

std::optional<ibv_gid_entry> best_gid(ibv_context* context, const Port& port) {
  std::optional<ibv_gid_entry> best;
  // An address handle has eight bits for the index.
  const auto count = static_cast<std::uint32_t>(std::min(port.attributes.gid_tbl_len, 256));
  for (std::uint32_t index = 0; index < count; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, port.number, index, &entry, 0) != 0) continue;
    if (!best || preference(entry) > preference(*best)) best = entry;
  }
  return best;
}

std::optional<ibv_ah_attr> own_address(ibv_context* context, const Port& port) {
  ibv_ah_attr address{};
  address.port_num = port.number;
  address.dlid = port.attributes.lid;
  if (port.attributes.link_layer != IBV_LINK_LAYER_ETHERNET &&
      (port.attributes.flags & IBV_QPF_GRH_REQUIRED) == 0) {
    return address;
  }
  const auto gid = best_gid(context, port);
  if (!gid) return std::nullopt;
  address.is_global = 1;
  address.grh.dgid = gid->gid;
  address.grh.sgid_index = static_cast<std::uint8_t>(gid->gid_index);
  address.grh.hop_limit = 1;
  return address;
}

ibv_qp* create_queue_pair(ibv_pd* pd, ibv_cq* completions) {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = completions;
  attributes.recv_cq = completions;
  attributes.cap = {.max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1};
  attributes.qp_type = IBV_QPT_RC;
  attributes.sq_sig_all = 1;
  return ibv_create_qp(pd, &attributes);
}

ibv_sge element_of(LocalBuffer buffer) {
  return {reinterpret_cast<std::uintptr_t>(buffer.addr), buffer.length, buffer.lkey};
}

int errno_of(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
      return -EACCES;
    case IBV_WC_LOC_PROT_ERR:
    case IBV_WC_REM_OP_ERR:  // what a sender sees of the receiver's protection error
      return -EFAULT;
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return -ETIMEDOUT;
    default:
      return -EIO;
  }
}

}  // namespace

std::unique_ptr<Loopback> Loopback::open(ibv_pd* pd, std::string* why_not) {
  const auto refuse = [&](const std::string& reason) {
    if (why_not != nullptr) *why_not = reason;
    return nullptr;
  };
  const auto port = first_active_port(pd->context);
  if (!port) return refuse("the device has no active port");
  const auto address = own_address(pd->context, *port);
  if (!address) return refuse("the port has no GID; its network interface needs an IP address");

  std::unique_ptr<Loopback> loopback(new Loopback(pd, *address, port->attributes.active_mtu));
  if (const int status = loopback->ensure_connected(); status != 0) {
    return refuse(failure_text("cannot connect two reliable queue pairs", -status));
  }
  return loopback;
}

Loopback::Loopback(ibv_pd* pd, const ibv_ah_attr& address, ibv_mtu mtu)
    : pd_(pd), address_(address), mtu_(mtu) {}

Loopback::~Loopback() { disconnect(); }

int Loopback::rdma_read(LocalBuffer into, RemoteBuffer from) {
  return run(IBV_WR_RDMA_READ, into, from);
}

int Loopback::rdma_write(LocalBuffer from, RemoteBuffer into) {
  return run(IBV_WR_RDMA_WRITE, from, into);
}

int Loopback::send(LocalBuffer from, LocalBuffer into) {
  if (const int status = ensure_connected(); status != 0) return status;
  ibv_sge element = element_of(into);
  ibv_recv_wr request{.sg_list = &element, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(responder_, &request, &refused); error != 0) return -error;
  return run(IBV_WR_SEND, from, {});
}

int Loopback::ensure_connected() {
  if (responder_ != nullptr) return 0;
  errno = 0;
  completions_ = ibv_create_cq(pd_->context, 8, nullptr, nullptr, 0);
  if (completions_ != nullptr) requester_ = create_queue_pair(pd_, completions_);
  if (requester_ != nullptr) responder_ = create_queue_pair(pd_, completions_);

  int status = errno != 0 ? -errno : -EIO;
  if (responder_ != nullptr) {
    status = connect(requester_, *responder_);
    if (status == 0) status = connect(responder_, *requester_);
  }
  if (status != 0) disconnect();
  return status;
}

int Loopback::connect(ibv_qp* queue_pair, const ibv_qp& peer) const {
  ibv_qp_attr attributes{};
  attributes.port_num = address_.port_num;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  attributes.ah_attr = address_;
  attributes.path_mtu = mtu_;
  attributes.dest_qp_num = peer.qp_num;
  attributes.max_dest_rd_atomic = 1;
  attributes.max_rd_atomic = 1;
  attributes.min_rnr_timer = kMinRnrTimer;
  attributes.timeout = kAckTimeout;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = kRetries;

  struct Step {
    ibv_qp_state state;
    int fields;
  };
  for (const Step step : {
           Step{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
           Step{IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
           Step{IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                                 IBV_QP_MAX_QP_RD_ATOMIC},
       }) {
    attributes.qp_state = step.state;
    const int error = ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | step.fields);
    if (error != 0) return -error;
  }
  return 0;
}

// The completion queue goes too, so that no flushed request is taken for a later one.
void Loopback::disconnect() {
  if (responder_ != nullptr) ibv_destroy_qp(responder_);
  if (requester_ != nullptr) ibv_destroy_qp(requester_);
  if (completions_ != nullptr) ibv_destroy_cq(completions_);
  responder_ = nullptr;
  requester_ = nullptr;
  completions_ = nullptr;
}

int Loopback::run(ibv_wr_opcode opcode, LocalBuffer local, RemoteBuffer remote) {
  if (const int status = ensure_connected(); status != 0) return status;
  ibv_sge element = element_of(local);
  ibv_send_wr request{};
  request.sg_list = &element;
  request.num_sge = 1;
  request.opcode = opcode;
  request.wr.rdma.remote_addr = remote.addr;
  request.wr.rdma.rkey = remote.rkey;

  ibv_send_wr* refused = nullptr;
  int status = -ibv_post_send(requester_, &request, &refused);
  if (status == 0) status = await(opcode == IBV_WR_SEND ? 2 : 1);
  if (status != 0) disconnect();
  return status;
}

int Loopback::await(int completions) {
  const auto deadline = std::chrono::steady_clock::now() + kCompletionTimeout;
  while (completions > 0) {
    ibv_wc completion{};
    const int polled = ibv_poll_cq(completions_, 1, &completion);
    if (polled < 0) return -EIO;
    if (polled == 0) {
      if (std::chrono::steady_clock::now() > deadline) return -ETIMEDOUT;
      std::this_thread::yield();  // a software device needs this CPU to make progress
      continue;
    }
    if (completion.status != IBV_WC_SUCCESS) return errno_of(completion.status);
    --completions;
  }
  return 0;
}

}  // namespace rdmapin::transfer
