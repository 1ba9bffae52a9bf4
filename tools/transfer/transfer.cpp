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
#ifdef RDMAPIN_HAVE_FABRIC_MOVER
  rdmapin_fabric_objects objects{.struct_size = sizeof objects};
  rdmapin_device_info info{.struct_size = sizeof info};
  if (rdmapin_device_fabric(device, &objects) == 0 && rdmapin_device_query(device, &info) == 0) {
    return open_fabric_mover(objects, info.pins == 0, reason);
  }
#endif
  reason = "only io_uring, verbs and libfabric devices can move data";
  return nullptr;
}

}  // namespace rdmapin::transfer
