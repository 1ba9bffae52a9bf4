#include "device/verbs_odp.hpp"

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdlib>

namespace rdmapin::core {
namespace {

// A scatter entry's length has 32 bits.
constexpr std::uint64_t kLargestPrefetch = kGiB;

std::optional<Rights> rights_from(std::uint32_t operations) {
  const auto has = [&](std::uint32_t wanted) { return (operations & wanted) != 0; };
  if (!has(IBV_ODP_SUPPORT_SEND)) return std::nullopt;
  if (!has(IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)) {
    return Rights{has(IBV_ODP_SUPPORT_READ) ? unsigned{RDMAPIN_REMOTE_READ} : 0U};
  }
  std::uint32_t rights = RDMAPIN_LOCAL_WRITE;
  if (has(IBV_ODP_SUPPORT_READ)) rights |= RDMAPIN_REMOTE_READ;
  if (has(IBV_ODP_SUPPORT_WRITE)) rights |= RDMAPIN_REMOTE_WRITE;
  if (has(IBV_ODP_SUPPORT_ATOMIC)) rights |= RDMAPIN_REMOTE_ATOMIC;
  return Rights{rights};
}

}  // namespace

OnDemandCaps query_on_demand_caps(ibv_context& context) {
  ibv_device_attr_ex card{};
  if (ibv_query_device_ex(&context, nullptr, &card) != 0 ||
      (card.odp_caps.general_caps & IBV_ODP_SUPPORT) == 0) {
    return {};
  }
  const auto& each = card.odp_caps.per_transport_caps;
  return {true,
          (card.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT) != 0,
          {rights_from(each.rc_odp_caps), rights_from(each.uc_odp_caps),
           rights_from(each.ud_odp_caps), rights_from(card.xrc_odp_caps)}};
}

int prefetch_on_demand(ibv_pd& pd, const rdmapin_keys& keys, Range range, std::uint32_t flags) {
  const auto advice = (flags & RDMAPIN_PREFETCH_WRITE) != 0 ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
                                                            : IBV_ADVISE_MR_ADVICE_PREFETCH;
  const std::uint32_t flush =
      (flags & RDMAPIN_PREFETCH_WAIT) != 0 ? std::uint32_t{IBV_ADVISE_MR_FLAG_FLUSH} : 0;
  while (!range.empty()) {
    ibv_sge piece{range.begin, static_cast<std::uint32_t>(std::min(range.size(), kLargestPrefetch)),
                  static_cast<std::uint32_t>(keys.lkey)};
    // It returns the errno, and does not set it.
    if (const int code = ibv_advise_mr(&pd, advice, flush, &piece, 1)) return -std::abs(code);
    range.begin += piece.length;
  }
  return 0;
}

int ImplicitRegions::add_user(ibv_pd& pd, Rights rights, rdmapin_keys& keys) {
  const std::lock_guard lock{mutex_};
  Shared& shared = shared_[rights.writes() ? 1 : 0];
  if (shared.mr == nullptr) {
    errno = 0;
    shared.mr = ibv_reg_mr_iova2(&pd, nullptr, SIZE_MAX, 0,
                                 (rights.bits() & RDMAPIN_LOCAL_WRITE) | IBV_ACCESS_ON_DEMAND);
    if (shared.mr == nullptr) return errno != 0 ? -errno : -EIO;
  }
  ++shared.users;
  keys.lkey = shared.mr->lkey;
  keys.rkey = shared.mr->rkey;
  keys.handle = shared.mr;
  return 0;
}

int ImplicitRegions::remove_user(Rights rights) {
  const std::lock_guard lock{mutex_};
  Shared& shared = shared_[rights.writes() ? 1 : 0];
  if (shared.users == 1) {
    if (const int code = ibv_dereg_mr(shared.mr)) return -std::abs(code);
    shared.mr = nullptr;
  }
  --shared.users;
  return 0;
}

}  // namespace rdmapin::core
