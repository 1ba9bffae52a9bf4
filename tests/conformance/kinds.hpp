#pragma once

#include <memory>
#include <span>

#include "support/fixtures.hpp"

namespace rdmapin::test {

// A device under test, after what must outlive it.
struct Rig {
  OwnedDevice base;
  std::shared_ptr<void> lent;
  OwnedDevice carrier;  // moves bytes through the device's keys, if the device itself cannot
  OwnedDevice device;
};

struct Kind {
  const char* name;
  const char* needs;  // opened as the rig's base; the tests skip without it
  void (*build)(Rig& rig);
  bool enforces_rights;
  const char* read_only_cause;   // why reading read-only memory is refused; null if it is not
  bool always_readable = false;  // libfabric's rxm adds remote read, for its large messages
};

std::span<const Kind> kinds();

// Runs once on every kind of device. Name each suite in RUN_ON_EVERY_KIND.
class KindTest : public testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override;

  const Kind& kind() const { return kinds()[GetParam()]; }
  rdmapin_device* device() const { return rig_.device.get(); }
  const Peer& peer() const { return *peer_; }
  bool pins() const;

 private:
  Rig rig_;
  std::unique_ptr<Peer> peer_;
};

}  // namespace rdmapin::test

#define RUN_ON_EVERY_KIND(suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(Every, suite, testing::Range<std::size_t>(0, kinds().size()), \
                           [](const auto& row) { return kinds()[row.param].name; })
