// The check behind "verified" must fail when the device sees other memory than the CPU.
#include "cli/verify.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "cli/failure.hpp"

namespace rdmapin::cli {
namespace {

// Reports success for writes that it drops.
class ForgetfulMover final : public transfer::Mover {
 public:
  explicit ForgetfulMover(Mover& real) : real_(real) {}
  const char* method() const override { return "forgetting the last byte"; }
  int read(const Segment& segment, std::span<std::byte> into) override {
    return real_.read(segment, into);
  }
  int write(const Segment& segment, std::span<const std::byte> from) override {
    return real_.write(segment, from.first(from.size() - 1));
  }

 private:
  Mover& real_;
};

class Verify : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 300'001;

  void SetUp() override {
    if (!device_) GTEST_SKIP() << device_.error().message;
    std::string why_not;
    mover_ = transfer::open_mover(device_->get(), &why_not);
    ASSERT_TRUE(mover_) << why_not;
    memory_ = {map_at(nullptr, 0), kSize};
    cache_ = value_of(Cache::create(*device_));
    lease_ = value_of(cache_.acquire(memory_, RDMAPIN_REMOTE_READ | RDMAPIN_REMOTE_WRITE));
  }
  void TearDown() override {
    if (!memory_.empty()) munmap(memory_.data(), kSize);
  }

  static std::byte* map_at(void* address, int flags) {
    return static_cast<std::byte*>(
        mmap(address, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
  }

  Failure failure_with(transfer::Mover& mover) {
    try {
      verify_both_ways(mover, lease_, memory_);
    } catch (const Failure& failure) {
      return failure;
    }
    return {};
  }

  Result<Device> device_ = Device::open();
  std::unique_ptr<transfer::Mover> mover_;
  std::span<std::byte> memory_;
  Cache cache_;
  Lease lease_;
};

TEST_F(Verify, AKeyForReplacedPagesIsCaught) {
  ASSERT_EQ(map_at(memory_.data(), MAP_FIXED), memory_.data());
  EXPECT_EQ(failure_with(*mover_).cause, "stale-registration");
}

TEST_F(Verify, OneUnwrittenByteIsCaughtAndLocated) {
  ForgetfulMover forgetful(*mover_);
  EXPECT_EQ(failure_with(forgetful).message,
            "the CPU read other bytes than the device wrote, first at byte 300000");
}

TEST_F(Verify, TheMoverWorksAgainAfterARefusedKey) {
  Segment wrong = lease_.first();
  wrong.keys.lkey ^= 1;
  wrong.keys.rkey ^= 1;
  std::byte byte{};
  const int refused = mover_->read(wrong, {&byte, 1});
  EXPECT_TRUE(refused == -EACCES || refused == -EFAULT) << refused;
  EXPECT_EQ(failure_with(*mover_).message, "");
}

}  // namespace
}  // namespace rdmapin::cli
