#include <rdmapin/fabric.h>

#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

TEST(WithoutLibfabric, ItsCallsSayHowToBuildItIn) {
  const FakeDevice other;
  rdmapin_device* device = nullptr;
  rdmapin_fabric_objects objects{.struct_size = sizeof objects};

  EXPECT_TRUE(failed_with(rdmapin_device_open("fabric:tcp", &device), -ENODEV, "no-device"));
  EXPECT_TRUE(failed_with(rdmapin_device_fabric(other.get(), &objects), -ENODEV, "no-device"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "RDMAPIN_WITH_FABRIC"));
}

}  // namespace
}  // namespace rdmapin::test
