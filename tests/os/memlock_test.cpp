#include "os/memlock.hpp"

#include <gtest/gtest.h>

#include "support/child.hpp"
#include "support/file_tree.hpp"

namespace rdmapin::core {
namespace {

class RecordedMemlock : public testing::Test {
 protected:
  RecordedMemlock() {
    tree.write("/proc/7/limits",
               "Limit                     Soft Limit           Hard Limit           Units\n"
               "Max open files            1024                 4096                 files\n"
               "Max locked memory         65536                unlimited            bytes\n");
    tree.write("/proc/7/uid_map", "         0          0 4294967295\n");
  }

  Memlock read() const { return read_memlock(SystemFiles{tree.root()}, "7"); }

  test::FileTree tree;
};

TEST_F(RecordedMemlock, GivesBothLimitsAndWhatIsPinned) {
  tree.write("/proc/7/status", "VmLck:\t 4 kB\nVmPin:\t    2048 kB\nCapEff:\t00000000a80425fb\n");

  EXPECT_EQ(read().effective_limit(), 64 * kKiB);
  EXPECT_EQ(read().hard_limit, kUnlimited);
  EXPECT_EQ(read().pinned, 2 * kMiB);
}

TEST_F(RecordedMemlock, TheCapabilityLiftsTheLimitOnlyOutsideAUserNamespace) {
  tree.write("/proc/7/status", "CapEff:\t0000000000004000\n");
  EXPECT_EQ(read().effective_limit(), kUnlimited);

  tree.write("/proc/7/uid_map", "         0       1000          1\n");
  EXPECT_TRUE(read().has_capability);
  EXPECT_EQ(read().effective_limit(), 64 * kKiB);
}

TEST(OwnMemlock, IsTheLimitOfAnOrdinaryUser) {
  test::run_in_child({.memlock_bytes = 64 * kKiB},
                     [] { EXPECT_EQ(own_memlock().effective_limit(), 64 * kKiB); });
}

}  // namespace
}  // namespace rdmapin::core
