#include "diagnose/usual_causes.hpp"

#include <cerrno>

namespace rdmapin::core {

UsualCauses usual_causes(int code) {
  using enum Cause;
  switch (code) {
    case ENOMEM:
      return {{memlock_limit, device_page_entries, device_region_count},
              {map_count_limit, hugepage_pool_short}};
    case ENOSPC:
    case EIO:
    case EREMOTEIO:
      return {{device_page_entries, device_region_count, region_too_large}, {}};
    case EFAULT:
      return {{unmapped_memory, read_only_memory, gpu_memory},
              {file_backed_memory, hugepage_pool_short, device_mapping}};
    case EINVAL:
      return {{hugepage_alignment, unsupported_access, invalid_argument},
              {region_too_large, odp_unsupported, file_backed_memory}};
    case EOPNOTSUPP:
      return {{unsupported_access, odp_unsupported, file_backed_memory}, {}};
    case EAGAIN:
      return {{rdma_cgroup_limit, map_count_limit}, {}};
    case EOVERFLOW:
      return {{length_overflow}, {}};
    default:
      return {};
  }
}

}  // namespace rdmapin::core
