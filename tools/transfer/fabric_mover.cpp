// fi_read and fi_write between two endpoints on the device's domain. Only libfabric's inline calls
// are used, which go through the domain's tables, so that nothing here links libfabric.
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <chrono>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "transfer/movers.hpp"

namespace rdmapin::transfer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTimeLimit = std::chrono::seconds(10);
constexpr std::size_t kQueueDepth = 16;

struct Close {
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Close>;

template <typename Object, typename Open>
int open_into(Owned<Object>& owner, Open open) {
  Object* object = nullptr;
  const int status = open(&object);
  if (status == 0) owner.reset(object);
  return status;
}

struct Endpoint {
  Owned<fid_av> addresses;
  Owned<fid_cq> completions;
  Owned<fid_ep> endpoint;

  int open(fid_domain* domain, fi_info* info) {
    fi_av_attr table{.type = info->domain_attr->av_type, .count = 1};
    fi_cq_attr queue{.size = kQueueDepth, .format = FI_CQ_FORMAT_CONTEXT};
    int status =
        open_into(addresses, [&](auto out) { return fi_av_open(domain, &table, out, nullptr); });
    if (status != 0) return status;
    status =
        open_into(completions, [&](auto out) { return fi_cq_open(domain, &queue, out, nullptr); });
    if (status != 0) return status;
    status = open_into(endpoint, [&](auto out) { return fi_endpoint(domain, info, out, nullptr); });
    if (status == 0) status = fi_ep_bind(endpoint.get(), &addresses->fid, 0);
    if (status == 0) status = fi_ep_bind(endpoint.get(), &completions->fid, FI_TRANSMIT | FI_RECV);
    return status == 0 ? fi_enable(endpoint.get()) : status;
  }

  // Providers may move nothing unless their queues are read, on the target's side too.
  void progress() const { fi_cq_read(completions.get(), nullptr, 0); }
};

class Link {
 public:
  // Each endpoint gets a port of its own, on loopback if the provider listens on a socket.
  int open(fid_domain* domain, fi_info info, bool on_sockets) {
    sockaddr_in6 source{};
    if (info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
        info.addr_format == FI_SOCKADDR_IN6) {
      if (info.src_addr != nullptr && info.src_addrlen <= sizeof source) {
        std::memcpy(&source, info.src_addr, info.src_addrlen);
        source.sin6_port = 0;  // at the same offset in both families
      }
      const bool ipv6 = info.addr_format == FI_SOCKADDR_IN6 || source.sin6_family == AF_INET6;
      if (on_sockets || source.sin6_family == AF_UNSPEC) source = loopback(ipv6);
      info.src_addr = &source;
      info.src_addrlen = ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
    }
    info.dest_addr = nullptr;
    info.dest_addrlen = 0;

    std::array<char, 256> name{};
    std::size_t length = name.size();
    int status = target_.open(domain, &info);
    if (status == 0) status = initiator_.open(domain, &info);
    if (status == 0) status = fi_getname(&target_.endpoint->fid, name.data(), &length);
    if (status != 0) return status;
    return fi_av_insert(initiator_.addresses.get(), name.data(), 1, &peer_, 0, nullptr) == 1
               ? 0
               : -EADDRNOTAVAIL;
  }

  int transfer(bool writing, iovec local, void* descriptor, fi_rma_iov remote) {
    const fi_msg_rma message{.msg_iov = &local,
                             .desc = &descriptor,
                             .iov_count = 1,
                             .addr = peer_,
                             .rma_iov = &remote,
                             .rma_iov_count = 1,
                             .context = &context_};
    const auto deadline = Clock::now() + kTimeLimit;
    fid_ep* const endpoint = initiator_.endpoint.get();
    // By default a write completes once it is sent, even if the target then refuses it.
    ssize_t status = retry(deadline, [&] {
      return writing ? fi_writemsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                     : fi_readmsg(endpoint, &message, FI_COMPLETION);
    });
    if (status != 0) return static_cast<int>(status);

    fi_cq_entry completion{};
    status =
        retry(deadline, [&] { return fi_cq_read(initiator_.completions.get(), &completion, 1); });
    if (status == -FI_EAVAIL) return read_error();
    return status == 1 ? 0 : static_cast<int>(status);
  }

 private:
  static sockaddr_in6 loopback(bool ipv6) {
    sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    const sockaddr_in ipv4{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (!ipv6) std::memcpy(&address, &ipv4, sizeof ipv4);
    return address;
  }

  template <typename Step>
  ssize_t retry(Clock::time_point deadline, Step step) const {
    while (Clock::now() < deadline) {
      if (const ssize_t status = step(); status != -FI_EAGAIN) return status;
      initiator_.progress();
      target_.progress();
      std::this_thread::yield();
    }
    return -ETIMEDOUT;
  }

  int read_error() const {
    fi_cq_err_entry error{};
    if (fi_cq_readerr(initiator_.completions.get(), &error, 0) != 1) return -EIO;
    // A software target refuses a key by hanging up.
    const bool refused = error.err == FI_EACCES || error.err == FI_ECANCELED ||
                         error.err == FI_ENOTCONN || error.err == FI_ECONNRESET;
    return refused ? -EACCES : -EIO;
  }

  fi_context2 context_{};  // the provider's until the endpoints are closed
  Endpoint target_;
  Endpoint initiator_;
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
};

class FabricMover final : public Mover {
 public:
  FabricMover(const rdmapin_fabric_objects& objects, bool on_sockets)
      : domain_(objects.domain), info_(objects.info), on_sockets_(on_sockets) {}

  // Directly, so that it stays out of the statistics of the cache being checked.
  int register_staging() {
    const int modes = info_->domain_attr->mr_mode;
    if ((modes & FI_MR_LOCAL) == 0 && (info_->mode & FI_LOCAL_MR) == 0) return 0;
    // The highest key, since a device counts its own up from the lowest.
    const std::size_t key_bytes = std::clamp<std::size_t>(info_->domain_attr->mr_key_size, 1, 8);
    const std::uint64_t key = (UINT64_MAX >> (64 - 8 * key_bytes)) - 1;
    return open_into(region_, [&](auto out) {
      return fi_mr_reg(domain_, staging_.data(), staging_.size(), FI_READ | FI_WRITE, 0, key, 0,
                       out, nullptr);
    });
  }

  int connect() {
    auto link = std::make_unique<Link>();
    const int status = link->open(domain_, *info_, on_sockets_);
    if (status == 0) link_ = std::move(link);
    return status;
  }

  const char* method() const override { return "fi_read and fi_write between two local endpoints"; }

  int read(const rdmapin_segment& segment, std::span<std::byte> into) override {
    return for_each_chunk(segment, into.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(mutex_);
      const int status = transfer(false, segment, offset, length);
      if (status == 0) std::memcpy(&into[offset], staging_.data(), length);
      return status;
    });
  }

  int write(const rdmapin_segment& segment, std::span<const std::byte> from) override {
    return for_each_chunk(segment, from.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(mutex_);
      std::memcpy(staging_.data(), &from[offset], length);
      return transfer(true, segment, offset, length);
    });
  }

 private:
  int transfer(bool writing, const rdmapin_segment& segment, std::size_t offset,
               std::size_t length) {
    int status = link_ ? 0 : connect();
    if (status != 0) return status;
    status = link_->transfer(writing, {staging_.data(), length},
                             region_ ? fi_mr_desc(region_.get()) : nullptr,
                             {segment.remote_addr + offset, length, segment.keys.rkey});
    // A failure breaks the connection, and may leave the transfer in flight.
    if (status != 0) link_.reset();
    return status;
  }

  fid_domain* domain_;
  fi_info* info_;
  bool on_sockets_;
  std::mutex mutex_;
  std::vector<std::byte> staging_ = std::vector<std::byte>(kChunkBytes);
  Owned<fid_mr> region_;
  std::unique_ptr<Link> link_;
};

}  // namespace

std::unique_ptr<Mover> open_fabric_mover(const rdmapin_fabric_objects& objects, bool on_sockets,
                                         std::string& why_not) {
  const fi_info& info = *objects.info;
  if (info.ep_attr->type != FI_EP_RDM || (info.caps & FI_RMA) == 0) {
    why_not = "the domain was not opened for FI_EP_RDM endpoints with FI_RMA";
    return nullptr;
  }
  if ((info.domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    why_not = "this provider's keys work only on the endpoint that they are bound to";
    return nullptr;
  }
  auto mover = std::make_unique<FabricMover>(objects, on_sockets);
  if (const int status = mover->register_staging(); status != 0) {
    why_not = failure_text("cannot register a 256 KiB staging buffer", -status);
    return nullptr;
  }
  if (const int status = mover->connect(); status != 0) {
    why_not = failure_text("cannot open two libfabric endpoints", -status);
    why_not += " (FI_LOG_LEVEL=warn gives the reason; Soft-RoCE needs FI_UNIVERSE_SIZE=16)";
    return nullptr;
  }
  return mover;
}

}  // namespace rdmapin::transfer
