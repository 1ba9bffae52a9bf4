#include "support/fixtures.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <vector>

namespace rdmapin::test {
namespace {

void report_absence(const std::string& name) {
  ASSERT_EQ(std::getenv("RDMAPIN_TEST_GUEST"), nullptr) << name << ": " << last_error_text();
  ASSERT_STREQ(rdmapin_last_error()->cause, "no-device") << last_error_text();
  GTEST_SKIP() << name << ": " << rdmapin_last_error()->message;
}

testing::AssertionResult same_bytes(std::span<const std::byte> actual,
                                    std::span<const std::byte> expected) {
  if (std::ranges::equal(actual, expected)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << actual.size() << " bytes differ from the " << expected.size() << " expected, at offset "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

}  // namespace

OwnedDevice open_or_skip(const std::string& name) {
  rdmapin_device* device = nullptr;
  if (rdmapin_device_open(name.c_str(), &device) == 0) return OwnedDevice{device};
  report_absence(name);
  return nullptr;
}

Peer::Peer(rdmapin_device* device, std::size_t index_in_cache) : index_(index_in_cache) {
  std::string why_not;
  mover_ = transfer::open_mover(device, &why_not);
  if (!mover_) throw std::runtime_error{why_not};
}

testing::AssertionResult Peer::reads(const Lease& lease,
                                     std::span<const std::byte> expected) const {
  std::vector<std::byte> seen;
  for (const rdmapin_segment& segment : lease.segments(index_)) {
    seen.resize(seen.size() + segment.length);
    if (const int code = mover_->read(segment, std::span{seen}.last(segment.length)); code != 0) {
      return testing::AssertionFailure() << mover_->method() << " gave " << code;
    }
  }
  return same_bytes(seen, expected);
}

testing::AssertionResult Peer::writes(const Lease& lease, Memory memory) const {
  static std::atomic<std::uint32_t> unused_seed = 1'000'000;
  const std::vector<std::byte> sent = pattern(memory.size(), ++unused_seed);
  std::span<const std::byte> rest = sent;
  for (const rdmapin_segment& segment : lease.segments(index_)) {
    if (segment.length > rest.size()) return testing::AssertionFailure() << "the lease is too long";
    if (const int code = mover_->write(segment, rest.first(segment.length)); code != 0) {
      return testing::AssertionFailure() << mover_->method() << " gave " << code;
    }
    rest = rest.subspan(segment.length);
  }
  return same_bytes(memory, sent);
}

bool Peer::can_read(const rdmapin_segment& segment) const {
  std::vector<std::byte> seen(segment.length);
  return mover_->read(segment, seen) == 0;
}

bool Peer::can_write(const rdmapin_segment& segment) const {
  return mover_->write(segment, pattern(segment.length, 1)) == 0;
}

void RealDeviceTest::SetUp() {
  device_ = open_or_skip(GetParam());
  if (device_) peer_ = std::make_unique<Peer>(device_.get());
}

void RealCachingTest::SetUp() {
  SKIP_UNLESS_MEMORY_CAN_BE_WATCHED();
  RealDeviceTest::SetUp();
}

}  // namespace rdmapin::test
