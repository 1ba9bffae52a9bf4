// What limits an arena, read from recorded trees.
#include <gtest/gtest.h>

#include "diagnose/huge_pages.hpp"
#include "os/numa.hpp"
#include "support/file_tree.hpp"
#include "support/text.hpp"

namespace rdmapin::core {
namespace {

constexpr PageSize k2MiB{2 * kMiB};

class RecordedHost : public testing::Test {
 protected:
  test::FileTree tree;
  SystemFiles files{tree.root()};
};

TEST_F(RecordedHost, AShortPoolIsExplainedWithTheArithmeticAndTheCommand) {
  const std::string folder = "/sys/kernel/mm/hugepages/hugepages-2048kB";
  tree.write(folder + "/nr_hugepages", "14081\n");
  tree.write(folder + "/free_hugepages", "14000\n");
  tree.write(folder + "/resv_hugepages", "19\n");
  const Error error = explain_shortage({100 * kGiB, read_huge_page_pool(files, k2MiB)});
  EXPECT_EQ(error.cause, Cause::hugepage_pool_short);
  EXPECT_TRUE(test::mentions(error.message, "51200 huge pages"));
  EXPECT_TRUE(test::mentions(error.message, "14081 has 14000 free, 19 of them promised"));
  EXPECT_TRUE(test::mentions(error.remedy, "echo 51300 > " + folder + "/nr_hugepages"));
  EXPECT_FALSE(read_huge_page_pool(files, PageSize{kGiB}).exists);
}

TEST_F(RecordedHost, Version1LimitsOfAnotherProcessCountAncestorsAndThePageCache) {
  tree.write("/proc/7/cgroup", "5:hugetlb:/job/step\n4:memory:/job/step\n3:cpu,cpuacct:/\n");
  tree.write("/sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712\n");
  tree.write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
  tree.write("/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "900\n");
  tree.write("/sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 300\n");
  tree.write("/sys/fs/cgroup/hugetlb/job/hugetlb.2MB.rsvd.limit_in_bytes", "4194304\n");
  EXPECT_EQ(memory_cgroup_room(files, "7").room, 400U);
  EXPECT_EQ(hugetlb_cgroup_room(files, "7", k2MiB).room, 4 * kMiB);
  EXPECT_EQ(hugetlb_cgroup_room(files, "7", PageSize{kGiB}).room, kUnlimited);
}

TEST_F(RecordedHost, MountsAreListedWithTheirPageSize) {
  tree.write("/proc/7/mounts",
             "tmpfs /run tmpfs rw 0 0\nnone /mnt/big\\040pages hugetlbfs rw,pagesize=1024M 0 0\n");
  const auto mounts = hugetlbfs_mounts(files, "7");
  ASSERT_EQ(mounts.size(), 1U);
  EXPECT_EQ(mounts[0].folder, "/mnt/big pages");
  EXPECT_EQ(mounts[0].page_size, kGiB);
}

TEST_F(RecordedHost, TheModeOfOneSizeOverridesTheGeneralOne) {
  const std::string folder = "/sys/kernel/mm/transparent_hugepage";
  EXPECT_EQ(thp_mode(files, k2MiB), ThpMode::never);
  tree.write(folder + "/enabled", "[always] madvise never\n");
  tree.write(folder + "/hugepages-2048kB/enabled", "always [inherit] madvise never\n");
  EXPECT_EQ(thp_mode(files, k2MiB), ThpMode::always);
  tree.write(folder + "/hugepages-2048kB/enabled", "always inherit madvise [never]\n");
  EXPECT_EQ(thp_mode(files, k2MiB), ThpMode::never);
}

TEST_F(RecordedHost, NodesNeedNotBeConsecutive) {
  tree.write("/sys/devices/system/node/has_memory", "0-1,8\n");
  EXPECT_EQ(memory_nodes(files), (std::vector<unsigned>{0, 1, 8}));
}

}  // namespace
}  // namespace rdmapin::core
