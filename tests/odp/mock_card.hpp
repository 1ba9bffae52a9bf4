#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

namespace rdmapin::test {

// Answers libibverbs' calls as their manual pages describe, and records them. It touches no memory.
// Linking it takes the place of the real registration calls for the whole program.
class MockCard {
 public:
  struct Registration {
    std::uintptr_t address;
    std::size_t length;
    unsigned access;
    bool operator==(const Registration&) const = default;
  };
  struct Advice {
    ibv_advise_mr_advice kind;
    std::uint32_t flags;
    ibv_sge range;
  };

  static constexpr std::uint32_t kEveryOperation = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                                                   IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                                                   IBV_ODP_SUPPORT_ATOMIC;

  // One at a time.
  MockCard();
  ~MockCard();
  MockCard(const MockCard&) = delete;
  MockCard& operator=(const MockCard&) = delete;

  ibv_pd* pd() { return &pd_; }
  ibv_mr* add_region(const Registration& request);
  int remove_region(const ibv_mr* region);
  std::size_t live_regions();

  ibv_odp_caps caps{IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, {kEveryOperation, 0, 0}};
  std::uint32_t xrc_caps = 0;
  // The errno of each kind of call, or 0.
  int pinning_error = 0, on_demand_error = 0, advice_error = 0;

  std::vector<Registration> granted;
  std::vector<Advice> advice;

 private:
  ibv_device device_{};
  verbs_context verbs_{};
  ibv_pd pd_{};
  std::mutex mutex_;
  std::list<ibv_mr> regions_;
};

}  // namespace rdmapin::test
