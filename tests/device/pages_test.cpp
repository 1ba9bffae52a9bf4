#include <sys/syscall.h>

#include <algorithm>

#include "device/huge_memory.hpp"
#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

int collapse(Memory memory, rdmapin_page_info* out = nullptr) {
  if (out != nullptr) out->struct_size = sizeof *out;
  return rdmapin_collapse(memory.data(), memory.size(), out);
}

class Pages : public testing::Test {
 protected:
  void SetUp() override {
    if (pages(1) != 4096) GTEST_SKIP() << "the figures are for 4 KiB pages";
    if (!make_collapsible(buffer.all())) GTEST_SKIP() << "this kernel has no MADV_COLLAPSE";
    // Linux 6.1's smaps leaves out huge pages that NUMA balancing is sampling. A policy stops that.
    constexpr int kLocalNode = 4;
    syscall(SYS_mbind, buffer.all().data(), buffer.all().size(), kLocalNode, nullptr, 0, 0);
  }

  // Small pages, even where the kernel gives huge ones unasked.
  void fill_with_small_pages() const {
    ASSERT_EQ(madvise(buffer.all().data(), buffer.all().size(), MADV_NOHUGEPAGE), 0);
    fill(buffer.all(), 1);
  }
  void allow_huge_pages() const {
    ASSERT_EQ(madvise(buffer.all().data(), buffer.all().size(), MADV_HUGEPAGE), 0);
  }

  AlignedMapping buffer{2 * kHugePage};
  rdmapin_page_info info{};
};

TEST_F(Pages, CollapsingMakesSmallPagesHugeAndKeepsTheirBytes) {
  fill_with_small_pages();
  EXPECT_EQ(pages_of(buffer.all()).page_size, pages(1));
  EXPECT_EQ(pages_of(buffer.all()).huge_bytes, 0U);
  allow_huge_pages();

  ASSERT_TRUE(succeeded(collapse(buffer.all(), &info)));

  for (const rdmapin_page_info& seen : {info, pages_of(buffer.all())}) {
    EXPECT_EQ(seen.page_size, kHugePage);
    EXPECT_EQ(seen.huge_bytes, 2 * kHugePage);
    EXPECT_FALSE(seen.reserved);
  }
  EXPECT_EQ(pages_of(buffer.bytes(5, 100)).page_size, kHugePage);
  EXPECT_TRUE(std::ranges::equal(buffer.all(), pattern(2 * kHugePage, 1)));
}

TEST_F(Pages, APartlyHugeRangeHasItsShareAndCountsAsSmallPages) {
  const Memory unaligned = buffer.bytes(100, 2 * kHugePage - 100);

  ASSERT_TRUE(succeeded(collapse(unaligned, &info)));

  for (const rdmapin_page_info& seen : {info, pages_of(buffer.all())}) {
    EXPECT_EQ(seen.page_size, pages(1));
    EXPECT_EQ(seen.huge_bytes, kHugePage);
  }
  EXPECT_EQ(pages_of(buffer.bytes(0, kHugePage)).huge_bytes, 0U);
}

TEST_F(Pages, SmapsGivesTheSameAnswerWhereTheKernelTakesNoQueries) {
  run_in_child({.refused_calls = {SYS_ioctl}}, [&] {
    must(collapse(buffer.bytes(0, kHugePage), &info));
    EXPECT_EQ(info.page_size, kHugePage);
    EXPECT_EQ(pages_of(buffer.all()).huge_bytes, kHugePage);
    EXPECT_EQ(pages_of(buffer.bytes(kHugePage, kHugePage)).huge_bytes, 0U);

    must(collapse(buffer.all()));
    EXPECT_EQ(pages_of(buffer.bytes(pages(3), 1)).page_size, kHugePage);
  });
}

TEST_F(Pages, MemoryThatWasOnlyReadIsNotHuge) {
  allow_huge_pages();
  EXPECT_TRUE(*static_cast<volatile std::byte*>(buffer.all().data()) == std::byte{0});

  EXPECT_EQ(pages_of(buffer.all()).huge_bytes, 0U);
}

TEST_F(Pages, ARegisteredRangeCollapsesOnlyOnceItIsRevoked) {
  const OwnedDevice device = open_or_skip("auto");
  if (!device) return;
  const Cache cache{device.get()};
  fill_with_small_pages();
  Lease lease = cache.acquire(buffer.bytes(0, pages(1)), kRemoteReadWrite);
  allow_huge_pages();

  EXPECT_NE(collapse(buffer.all()), 0);
  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "pinned"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "rdmapin_revoke"));
  EXPECT_TRUE(Peer{device.get()}.writes(lease, buffer.bytes(0, pages(1))));

  lease.release();
  must(cache.revoke(buffer.all()));
  EXPECT_TRUE(succeeded(collapse(buffer.all())));
}

TEST_F(Pages, WhatCannotCollapseIsRefusedWithItsCause) {
  EXPECT_TRUE(failed_with(collapse(buffer.bytes(1, kHugePage)), -EINVAL, "hugepage-alignment"));
  EXPECT_TRUE(failed_with(collapse(Mapping{2 * kHugePage, MAP_SHARED}.all()), -EINVAL,
                          "file-backed-memory"));
  EXPECT_TRUE(failed_with(rdmapin_collapse(nullptr, 1, nullptr), -EINVAL, "invalid-argument"));
  EXPECT_TRUE(failed_with(rdmapin_collapse(buffer.all().data(), 2 * kHugePage, &info), -EINVAL,
                          "invalid-argument"));
  EXPECT_EQ(pages_of(buffer.all()).huge_bytes, 0U);

  fill_with_small_pages();
  EXPECT_TRUE(failed_with(collapse(buffer.all()), -EINVAL, "unknown"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "MADV_NOHUGEPAGE"));
  protect(buffer.bytes(kHugePage, pages(1)), PROT_READ);
  EXPECT_TRUE(failed_with(collapse(buffer.all()), -EFAULT, "read-only-memory"));
  unmap(buffer.bytes(0, pages(1)));
  EXPECT_TRUE(failed_with(collapse(buffer.all(), &info), -EFAULT, "unmapped-memory"));
  EXPECT_TRUE(
      failed_with(rdmapin_query_pages(buffer.all().data(), 1, &info), -EFAULT, "unmapped-memory"));
}

TEST_F(Pages, MoreThanTheMachineHasIsRefusedUntouched) {
  const auto memory = pages(static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)));
  const Mapping vast{2 * memory, MAP_PRIVATE | MAP_NORESERVE};

  EXPECT_TRUE(failed_with(collapse(vast.all()), -ENOMEM, "out-of-memory"));
}

TEST_F(Pages, HugeOnesFitACardsTableWhereSmallOnesDoNot) {
  const OwnedDevice card = open_or_skip("model:efa,page_entries=1000");
  const Cache cache{card.get(), "watch=manual"};
  must(collapse(buffer.bytes(0, kHugePage)));
  EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -ENOMEM, "device-page-entries"));

  must(collapse(buffer.all()));

  EXPECT_TRUE(succeeded(cache.try_use(buffer.all())));
  EXPECT_EQ(cache.stats().page_entries, 2U);
}

}  // namespace
}  // namespace rdmapin::test
