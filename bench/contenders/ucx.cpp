#include <sys/mman.h>

#include <climits>

#include "contenders/contenders.hpp"
#include "harness/memory.hpp"
#include "harness/outcome.hpp"

extern "C" {
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>
}

namespace rdmapin::bench {
namespace {

constexpr int kRights = PROT_READ | PROT_WRITE;
constexpr int kEventPriority = 1000;  // UCX's own default

struct Region {
  ucs_rcache_region_t base;
  std::uint64_t key;
};

std::uint64_t& key_of(ucs_rcache_region_t* region) {
  return reinterpret_cast<Region*>(region)->key;
}

ucs_rcache_ops_t device_ops() {
  ucs_rcache_ops_t ops{};
  ops.mem_reg = [](void* device, ucs_rcache_t*, void*, ucs_rcache_region_t* region, std::uint16_t) {
    void* start =
        reinterpret_cast<void*>(region->super.start);  // NOLINT(performance-no-int-to-ptr)
    const std::size_t length = region->super.end - region->super.start;
    const int result = static_cast<Device*>(device)->add(start, length, key_of(region));
    return result == 0 ? UCS_OK : UCS_ERR_IO_ERROR;
  };
  ops.mem_dereg = [](void* device, ucs_rcache_t*, ucs_rcache_region_t* region) {
    static_cast<Device*>(device)->remove(key_of(region));
  };
#ifdef RDMAPIN_UCX_HAS_MERGE
  ops.merge = [](void*, ucs_rcache_t*, void*, ucs_rcache_region_t*) {};
#endif
  ops.dump_region = [](void*, ucs_rcache_t*, ucs_rcache_region_t*, char* text, std::size_t size) {
    if (size > 0) *text = '\0';
  };
  return ops;
}

class Ucx final : public Contender {
 public:
  Ucx(Device& device, Budget budget) {
    ucs_rcache_params_t params{};
    params.region_struct_size = sizeof(Region);
    params.ucm_events = UCM_EVENT_VM_UNMAPPED;
    params.ucm_event_priority = kEventPriority;
    params.ops = &ops_;
    params.context = &device;
    // Limits make newer releases keep an LRU list, which slows a hit.
    params.max_regions = budget.binds ? budget.regions : ULONG_MAX;
    params.max_size = budget.binds ? kAmpleBytes : SIZE_MAX;
    params.max_unreleased = SIZE_MAX;
#ifdef RDMAPIN_UCX_HAS_LRU_LOCK_FLAG
    // Without it, a cache with limits is not safe for threads, as all the others are.
    if (budget.binds) params.flags = UCS_RCACHE_FLAG_NEED_LRU_LOCK;
#endif
#ifndef RDMAPIN_UCX_ALIGNS_PER_CALL
    params.alignment = alignment_;
    params.max_alignment = alignment_;
#endif
    const ucs_status_t status = ucs_rcache_create(&params, "bench", nullptr, &cache_);
    if (status == UCS_ERR_UNSUPPORTED) throw Skip("UCX cannot install its memory hooks");
    require(status == UCS_OK, ucs_status_string(status));
  }

  ~Ucx() override { ucs_rcache_destroy(cache_); }

  void use(const Uses& uses) override {
    each_use<ucs_rcache_region_t*>(uses, Get{cache_, alignment_}, Put{cache_});
  }

  void exchange(const Exchanges& exchanges) override {
    each_exchange<ucs_rcache_region_t*>(exchanges, Get{cache_, alignment_}, Put{cache_});
  }

  bool caches() const override { return true; }

 private:
  struct Get {
    ucs_rcache_t* cache;
    std::size_t alignment;
    std::uint64_t operator()(void* address, std::size_t length,
                             ucs_rcache_region_t*& region) const {
#ifdef RDMAPIN_UCX_ALIGNS_PER_CALL
      const auto status =
          ucs_rcache_get(cache, address, length, alignment, kRights, nullptr, &region);
#else
      const auto status = ucs_rcache_get(cache, address, length, kRights, nullptr, &region);
#endif
      if (status != UCS_OK) fail(status);
      return key_of(region);
    }
  };
  struct Put {
    ucs_rcache_t* cache;
    void operator()(ucs_rcache_region_t* region) const { ucs_rcache_region_put(cache, region); }
  };

  [[noreturn]] static void fail(ucs_status_t status) {
    throw std::runtime_error(ucs_status_string(status));
  }

  ucs_rcache_ops_t ops_ = device_ops();
  std::size_t alignment_ = page_size();
  ucs_rcache_t* cache_ = nullptr;
};

std::unique_ptr<Contender> make(Device& device, Budget budget) {
  return std::make_unique<Ucx>(device, budget);
}

}  // namespace

std::vector<ContenderKind> peer_contenders() { return {{"ucx", make}}; }

}  // namespace rdmapin::bench
