#pragma once

#include <array>
#include <mutex>

#include "device/device.hpp"

struct ibv_context;
struct ibv_mr;
struct ibv_pd;

namespace rdmapin::core {

OnDemandCaps query_on_demand_caps(ibv_context& context);

int prefetch_on_demand(ibv_pd& pd, const rdmapin_keys& keys, Range range, std::uint32_t flags);

// The regions over the whole address space: one to read, one to write too. They never have remote
// rights, which would give a peer all of the process's memory. Each lives while it has a user.
class ImplicitRegions {
 public:
  int add_user(ibv_pd& pd, Rights rights, rdmapin_keys& keys);
  int remove_user(Rights rights);

 private:
  struct Shared {
    ibv_mr* mr = nullptr;
    std::uint64_t users = 0;
  };

  std::mutex mutex_;
  std::array<Shared, 2> shared_;
};

}  // namespace rdmapin::core
