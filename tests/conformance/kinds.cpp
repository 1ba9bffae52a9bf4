#include "conformance/kinds.hpp"

#include <infiniband/verbs.h>
#include <liburing.h>
#include <rdmapin/fabric.h>
#include <rdmapin/uring.h>
#include <rdmapin/verbs.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>

#ifdef RDMAPIN_TEST_FABRIC
#include <rdma/fi_domain.h>
#endif

namespace rdmapin::test {
namespace {

// A program's own ring. Its functions make a callback device that pins real pages in it.
struct OwnRing {
  static constexpr unsigned kSlots = 64;

  OwnRing() {
    if (io_uring_queue_init(8, &ring, 0) != 0 ||
        io_uring_register_buffers_sparse(&ring, kSlots) != 0) {
      throw std::runtime_error{"cannot make a ring"};
    }
  }
  ~OwnRing() { io_uring_queue_exit(&ring); }
  OwnRing(const OwnRing&) = delete;
  OwnRing& operator=(const OwnRing&) = delete;

  int set(std::uint64_t slot, iovec buffer) {
    const __u64 no_tag = 0;
    const int result = io_uring_register_buffers_update_tag(&ring, static_cast<unsigned>(slot),
                                                            &buffer, &no_tag, 1);
    if (result < 0 || buffer.iov_base == nullptr) used.at(slot) = false;
    return std::min(result, 0);
  }

  static int reg(void* user, void* addr, size_t length, uint32_t, rdmapin_keys* out) {
    auto& self = *static_cast<OwnRing*>(user);
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      if (self.used[slot].exchange(true)) continue;
      out->lkey = out->rkey = slot;
      return self.set(slot, {addr, length});
    }
    return -ENOSPC;
  }

  static int dereg(void* user, const rdmapin_keys* keys) {
    return static_cast<OwnRing*>(user)->set(keys->lkey, {});
  }

  io_uring ring{};
  std::array<std::atomic<bool>, kSlots> used{};
};

void use_base(Rig& rig) { rig.device = std::move(rig.base); }

void borrow_ring(Rig& rig) {
  const auto own = std::make_shared<OwnRing>();
  rig.lent = own;
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_ring(&own->ring, 8, OwnRing::kSlots - 8, &device));
  rig.device.reset(device);
}

void use_callbacks(Rig& rig) {
  borrow_ring(rig);
  rig.carrier = std::move(rig.device);
  const rdmapin_device_ops ops{sizeof ops, OwnRing::reg, OwnRing::dereg, 0, OwnRing::kSlots};
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_ops(&ops, rig.lent.get(), &device));
  rig.device.reset(device);
}

void borrow_domain(Rig& rig) {
  ibv_pd* cards_own = nullptr;
  must(rdmapin_device_pd(rig.base.get(), &cards_own));
  ibv_pd* const pd = ibv_alloc_pd(cards_own->context);
  if (pd == nullptr) throw std::runtime_error{"cannot make a protection domain"};
  // A domain is busy while any region is left in it.
  rig.lent.reset(pd, [](ibv_pd* lent) { EXPECT_EQ(ibv_dealloc_pd(lent), 0); });
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_pd(pd, &device));
  rig.device.reset(device);
}

#ifdef RDMAPIN_TEST_FABRIC
// With a narrow range of keys, so that they must be reused.
void borrow_fabric_domain(Rig& rig) {
  rdmapin_fabric_objects objects{.struct_size = sizeof objects};
  must(rdmapin_device_fabric(rig.base.get(), &objects));
  fid_domain* domain = nullptr;
  if (fi_domain(objects.fabric, objects.info, &domain, nullptr) != 0) {
    throw std::runtime_error{"cannot make a libfabric domain"};
  }
  // A domain is busy while any region is left in it.
  rig.lent.reset(domain, [](fid_domain* lent) { EXPECT_EQ(fi_close(&lent->fid), 0); });
  const rdmapin_domain_options options{
      .struct_size = sizeof options, .first_key = 1000, .key_count = 16};
  rdmapin_device* device = nullptr;
  must(rdmapin_device_from_domain(domain, objects.info, &options, &device));
  rig.device.reset(device);
}
#endif

// libfabric reads these once, when it is loaded.
void configure_libfabric() {
  setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);  // or deregistered keys stay alive
  setenv("FI_UNIVERSE_SIZE", "2", 1);       // or its completion queue is too large for Soft-RoCE
  setenv("FI_OFI_RXM_BUFFER_SIZE", "1024", 1);  // for messages, which no test sends
}

constexpr Kind kKinds[] = {
    // name, needs, build, enforces_rights, read_only_cause, always_readable
    {"callbacks", "io_uring", use_callbacks, false, "unknown"},
    {"io_uring", "io_uring", use_base, false, "read-only-memory"},
    {"borrowed_ring", "io_uring", borrow_ring, false, "read-only-memory"},
    {"efa_model", "model:efa,over=io_uring", use_base, false, "read-only-memory"},
    {"verbs", "verbs", use_base, true, nullptr},
    {"borrowed_domain", "verbs", borrow_domain, true, nullptr},
    {"mlx4_model", "model:mlx4,over=verbs", use_base, true, nullptr},
#ifdef RDMAPIN_TEST_FABRIC
    {"fabric_tcp", "fabric:tcp", use_base, true, nullptr, true},
    {"borrowed_fabric_tcp", "fabric:tcp", borrow_fabric_domain, true, nullptr, true},
    {"fabric_verbs", "fabric:verbs", use_base, true, nullptr, true},
#endif
};

}  // namespace

std::span<const Kind> kinds() { return kKinds; }

bool KindTest::pins() const {
  rdmapin_device_info info{.struct_size = sizeof info};
  must(rdmapin_device_query(device(), &info));
  return info.pins != 0;
}

void KindTest::SetUp() {
  SKIP_UNLESS_MEMORY_CAN_BE_WATCHED();
  if (std::getenv("RDMAPIN_TEST_GUEST") != nullptr &&
      std::string_view{kind().needs} == "fabric:tcp") {
    GTEST_SKIP() << "it needs no card, and runs faster on the host";
  }
  configure_libfabric();
  rig_.base = open_or_skip(kind().needs);
  if (!rig_.base) return;
  kind().build(rig_);
  peer_ = std::make_unique<Peer>(rig_.carrier ? rig_.carrier.get() : device());
}

}  // namespace rdmapin::test
