#include "odp/mock_card.hpp"

#include <cerrno>
#include <span>
#include <string_view>

namespace rdmapin::test {
namespace {

MockCard* current = nullptr;

int query_extended(ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex* out,
                   std::size_t) {
  *out = {};
  out->odp_caps = current->caps;
  out->xrc_odp_caps = current->xrc_caps;
  return 0;
}

int advise(ibv_pd*, ibv_advise_mr_advice kind, std::uint32_t flags, ibv_sge* list,
           std::uint32_t count) {
  for (const ibv_sge& range : std::span{list, count})
    current->advice.push_back({kind, flags, range});
  return current->advice_error;
}

}  // namespace

MockCard::MockCard() {
  std::string_view{"mock0"}.copy(device_.name, sizeof device_.name);
  verbs_.sz = sizeof verbs_;
  verbs_.query_device_ex = query_extended;
  verbs_.advise_mr = advise;
  verbs_.context.device = &device_;
  verbs_.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  pd_.context = &verbs_.context;
  current = this;
}

MockCard::~MockCard() { current = nullptr; }

ibv_mr* MockCard::add_region(const Registration& request) {
  const std::lock_guard lock{mutex_};
  errno = (request.access & IBV_ACCESS_ON_DEMAND) != 0 ? on_demand_error : pinning_error;
  if (errno != 0) return nullptr;
  granted.push_back(request);
  ibv_mr& region = regions_.emplace_back();
  region.lkey = region.rkey = static_cast<std::uint32_t>(granted.size());
  return &region;
}

int MockCard::remove_region(const ibv_mr* region) {
  const std::lock_guard lock{mutex_};
  return regions_.remove_if([&](const ibv_mr& each) { return &each == region; }) == 1 ? 0 : EINVAL;
}

std::size_t MockCard::live_regions() {
  const std::lock_guard lock{mutex_};
  return regions_.size();
}

}  // namespace rdmapin::test

#pragma GCC visibility push(default)

int ibv_query_device(ibv_context*, ibv_device_attr* device_attr) {
  *device_attr = {};
  device_attr->atomic_cap = IBV_ATOMIC_HCA;
  return 0;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd*, void* addr, size_t length, uint64_t, unsigned access) {
  return rdmapin::test::current->add_region(
      {reinterpret_cast<std::uintptr_t>(addr), length, access});
}

int ibv_dereg_mr(ibv_mr* mr) { return rdmapin::test::current->remove_region(mr); }

#pragma GCC visibility pop
