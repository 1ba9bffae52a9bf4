#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <string>

namespace rdmapin::transfer {

struct LocalBuffer {
  const void* addr;
  std::uint32_t length;
  std::uint32_t lkey;
};

struct RemoteBuffer {
  std::uint64_t addr;
  std::uint32_t rkey;
};

// Two reliable queue pairs in one protection domain, connected to each other through the device's
// first active port. For one thread at a time.
//
// Operations wait for their completion and return 0, -EACCES (the rkey, its range or its rights
// were refused), -EFAULT (the same for an lkey), -ETIMEDOUT, or another negative errno. A failure
// breaks a queue pair for good, so the next operation connects a new pair.
class Loopback {
 public:
  static std::unique_ptr<Loopback> open(ibv_pd* pd, std::string* why_not = nullptr);

  Loopback(const Loopback&) = delete;
  Loopback& operator=(const Loopback&) = delete;
  ~Loopback();

  int rdma_read(LocalBuffer into, RemoteBuffer from);
  int rdma_write(LocalBuffer from, RemoteBuffer into);
  int send(LocalBuffer from, LocalBuffer into);

 private:
  Loopback(ibv_pd* pd, const ibv_ah_attr& address, ibv_mtu mtu);

  int ensure_connected();
  int connect(ibv_qp* queue_pair, const ibv_qp& peer) const;
  void disconnect();
  int run(ibv_wr_opcode opcode, LocalBuffer local, RemoteBuffer remote);
  int await(int completions);

  ibv_pd* pd_;
  ibv_ah_attr address_;
  ibv_mtu mtu_;
  ibv_cq* completions_ = nullptr;
  ibv_qp* requester_ = nullptr;
  ibv_qp* responder_ = nullptr;
};

}  // namespace rdmapin::transfer
