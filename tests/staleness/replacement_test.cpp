// What must hold around the moment at which new memory takes an old address.
#include <sys/shm.h>

#include <utility>

#include "support/fixtures.hpp"

namespace rdmapin::test {
namespace {

// A real device, behind callbacks that can act after the pages are pinned and before the cache
// hears of it.
class InterruptedDevice {
 public:
  InterruptedDevice(rdmapin_device* real, std::function<void()> after_first_pin)
      : real_(real, "watch=off"), after_first_pin_(std::move(after_first_pin)) {
    const rdmapin_device_ops ops{.struct_size = sizeof ops, .reg = add, .dereg = remove};
    rdmapin_device* device = nullptr;
    must(rdmapin_device_from_ops(&ops, this, &device));
    device_.reset(device);
  }

  rdmapin_device* get() const { return device_.get(); }

 private:
  static int add(void* user, void* addr, std::size_t length, std::uint32_t rights,
                 rdmapin_keys* out) {
    auto& self = *static_cast<InterruptedDevice*>(user);
    auto* lease = new Lease{self.real_.acquire({static_cast<std::byte*>(addr), length}, rights)};
    *out = lease->first().keys;
    out->desc = lease;
    if (self.after_first_pin_) std::exchange(self.after_first_pin_, nullptr)();
    return 0;
  }

  static int remove(void* /*user*/, const rdmapin_keys* keys) {
    delete static_cast<Lease*>(keys->desc);
    return 0;
  }

  Cache real_;
  std::function<void()> after_first_pin_;
  OwnedDevice device_;
};

class Replacement : public RealCachingTest {
 protected:
  testing::AssertionResult is_fresh(const Cache& cache) {
    fill(buffer.all(), ++seed_);
    return peer().reads(cache.acquire(buffer.all(), RDMAPIN_REMOTE_READ), buffer.all());
  }

  bool is_fresh_after_unmap_during_registration(const char* settings) {
    const InterruptedDevice interrupted{device(), [&] { buffer.replace(); }};
    const Cache cache{interrupted.get(), settings};
    cache.use(buffer.all(), RDMAPIN_REMOTE_READ);
    return is_fresh(cache);
  }

  void attach_segment_over_buffer() const {
    const int segment = shmget(IPC_PRIVATE, buffer.size(), IPC_CREAT | 0600);
    const void* attached = shmat(segment, buffer.data(), SHM_REMAP);
    shmctl(segment, IPC_RMID, nullptr);
    ASSERT_EQ(attached, buffer.data());
  }

  void map_buffer_again() const {
    ASSERT_EQ(mmap(buffer.data(), buffer.size(), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
              buffer.data());
  }

  Mapping buffer{pages(2)};

 private:
  std::uint32_t seed_ = 0;
};
RUN_ON_REAL_DEVICES(Replacement);

TEST_P(Replacement, ARegistrationWhoseMemoryWentMeanwhileIsNotKept) {
  EXPECT_FALSE(is_fresh_after_unmap_during_registration("watch=manual"));
  EXPECT_TRUE(is_fresh_after_unmap_during_registration("watch=strict"));
}

TEST_P(Replacement, InvalidatingAfterShmRemapKeepsTheAddressFreshFromThenOn) {
  const Cache cache{device()};
  ASSERT_TRUE(is_fresh(cache));
  ASSERT_TRUE(cache.holds(buffer.all()));

  // The second segment replaces the first unseen, so the first must not have been kept.
  ASSERT_NO_FATAL_FAILURE(attach_segment_over_buffer());
  must(cache.invalidate(buffer.all()));
  // An old kernel's io_uring refuses segments, which is not stale either.
  if (cache.try_use(buffer.all(), RDMAPIN_REMOTE_READ) == 0) {
    EXPECT_TRUE(is_fresh(cache));
    ASSERT_NO_FATAL_FAILURE(attach_segment_over_buffer());
    EXPECT_TRUE(is_fresh(cache));
  } else {
    EXPECT_FALSE(on_verbs()) << last_error_text();
  }

  ASSERT_EQ(shmdt(buffer.data()), 0);
  ASSERT_NO_FATAL_FAILURE(map_buffer_again());
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(is_fresh(cache));
    EXPECT_TRUE(cache.holds(buffer.all()));
    buffer.replace();
  }
}

TEST_P(Replacement, AnOldMappingsRemoteWriteNeverReachesTheNewOne) {
  const Cache cache{device()};
  const Lease old = cache.acquire(buffer.all(), kRemoteReadWrite);
  buffer.replace();
  fill(buffer.all(), 7);

  const Lease fresh = cache.acquire(buffer.all(), RDMAPIN_REMOTE_READ);

  EXPECT_FALSE(cache.holds(buffer.all(), RDMAPIN_REMOTE_WRITE));
  // io_uring enforces no rights.
  if (on_verbs()) {
    EXPECT_FALSE(peer().can_write(fresh.first()));
  }
  EXPECT_TRUE(peer().can_write(old.first()));
  EXPECT_TRUE(peer().reads(fresh, pattern(buffer.size(), 7)));
}

using ReplacedRights = CachingTest;

// An upgrade adds a kept entry's rights to the new ones, so it must not find a dead entry.
TEST_F(ReplacedRights, AreNotInheritedByAnUpgrade) {
  const Cache cache{device.get()};
  for (int round = 0; round < 100; ++round) {
    cache.use(buffer.all(), RDMAPIN_REMOTE_WRITE);
    buffer.replace();
    const std::uint64_t key = cache.use(buffer.all(), RDMAPIN_REMOTE_READ);
    ASSERT_EQ(device.region(key).rights & RDMAPIN_REMOTE_WRITE, 0U) << "round " << round;
    buffer.replace();
  }
}

}  // namespace
}  // namespace rdmapin::test
