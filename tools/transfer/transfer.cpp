#include "transfer/transfer.hpp"

#include <rdmapin/uring.h>
#include <rdmapin/verbs.h>

#include "transfer/movers.hpp"

namespace rdmapin::transfer {

std::unique_ptr<Mover> open_mover(rdmapin_device* device, std::string* why_not) {
  std::string unwanted;
  std::string& reason = why_not != nullptr ? *why_not : unwanted;

  if (io_uring* ring = nullptr; rdmapin_device_ring(device, &ring) == 0) {
    return open_uring_mover(ring, reason);
  }
  if (ibv_pd* pd = nullptr; rdmapin_device_pd(device, &pd) == 0) {
    return open_verbs_mover(pd, reason);
  }
  reason = "only io_uring and verbs devices can move data";
  return nullptr;
}

}  // namespace rdmapin::transfer
