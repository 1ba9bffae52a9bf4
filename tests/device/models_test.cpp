#include <rdmapin/uring.h>

#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;

OwnedDevice model(const char* name) {
  rdmapin_device* device = nullptr;
  must(rdmapin_device_open(name, &device));
  return OwnedDevice{device};
}

std::uint64_t table_of(const char* name) { return query(model(name).get()).max_page_entries; }

class Models : public testing::Test {
 protected:
  void SetUp() override {
    if (pages(1) != 4096) GTEST_SKIP() << "the figures are for 4 KiB pages";
  }
};

TEST_F(Models, EfaTakes95GibibytesOfSmallPagesAndNot96WithNoLockableMemory) {
  run_in_child({.memlock_bytes = 0}, [] {
    const OwnedDevice efa = model("model:efa");
    const Mapping space{96 * kGiB, MAP_PRIVATE | MAP_NORESERVE};
    const Cache cache{efa.get(), "watch=manual"};

    EXPECT_TRUE(succeeded(cache.try_use(space.bytes(0, 95 * kGiB), kRemoteReadWrite)));
    must(rdmapin_flush(cache.get()));
    EXPECT_TRUE(failed_with(cache.try_use(space.all()), -ENOMEM, "device-page-entries"));

    EXPECT_TRUE(mentions(rdmapin_last_error()->message, "25,165,824 page entries for 4 KiB pages"));
    EXPECT_TRUE(mentions(rdmapin_last_error()->message, "modelled card has 25,034,752"));
    EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "use huge pages"));
    unsigned char resident = 1;
    ASSERT_EQ(mincore(space.data(), 1, &resident), 0);
    EXPECT_EQ(resident, 0);
  });
}

TEST_F(Models, ChunksDoNotGetPastEfasTable) {
  const OwnedDevice efa = model("model:efa,max_region_bytes=1G");
  const Mapping space{96 * kGiB, MAP_PRIVATE | MAP_NORESERVE};
  const Cache cache{efa.get(), "watch=manual"};

  EXPECT_TRUE(
      failed_with(cache.try_use(space.all(), RDMAPIN_SPLIT), -ENOMEM, "device-page-entries"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "the whole request needs 25,165,824"));
  EXPECT_TRUE(succeeded(cache.try_use(space.bytes(0, 95 * kGiB), RDMAPIN_SPLIT)));
}

TEST_F(Models, EfaHasNoAtomicsAndCanLimitRegionsThatPeersWrite) {
  const OwnedDevice efa = model("model:efa,remote_write_pages=4");
  const Mapping buffer{pages(5)};
  const Cache cache{efa.get(), "watch=off"};

  EXPECT_TRUE(failed_with(cache.try_use(buffer.page(0), RDMAPIN_REMOTE_ATOMIC), -EOPNOTSUPP,
                          "unsupported-access"));
  EXPECT_TRUE(succeeded(cache.try_use(buffer.all(), RDMAPIN_REMOTE_READ)));
  EXPECT_TRUE(succeeded(cache.try_use(buffer.page(0, 4), RDMAPIN_REMOTE_WRITE)));
  EXPECT_TRUE(
      failed_with(cache.try_use(buffer.all(), RDMAPIN_REMOTE_WRITE), -E2BIG, "region-too-large"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "at most 16 KiB"));
}

TEST_F(Models, Mlx4sTableCoversTwiceTheMemoryBetweenAFloorAndACap) {
  EXPECT_EQ(table_of("model:mlx4,ram=64G"), 1U << 25);
  EXPECT_EQ(table_of("model:mlx4,ram=65G"), 1U << 26);
  EXPECT_EQ(table_of("model:mlx4,ram=1G"), 1U << 20);
  EXPECT_EQ(table_of("model:mlx4,ram=64G,log_mtts_per_seg=7"), 1U << 27);
  EXPECT_EQ(table_of("model:mlx4,ram=64T,log_mtts_per_seg=3"), 1U << 31);
}

TEST_F(Models, Mlx4GivesEachRegionAPowerOfTwoOfWholeSegments) {
  const OwnedDevice mlx4 = model("model:mlx4,log_mtts_per_seg=7");
  const Mapping pool{pages(91016), MAP_PRIVATE | MAP_NORESERVE};
  const Cache cache{mlx4.get(), "watch=manual"};

  const Lease small = cache.acquire(pool.page(91015));
  EXPECT_EQ(cache.stats().page_entries, 128U);
  const Lease large = cache.acquire(pool.bytes(0, 372'800'063));
  EXPECT_EQ(cache.stats().page_entries, 128U + (1U << 17));
}

TEST_F(Models, OverNoDeviceSayThatNoDataMovesAndStillRefuseAHole) {
  const OwnedDevice efa = model("model:efa");
  const Mapping buffer{pages(2)};
  unmap(buffer.page(1));
  io_uring* ring = nullptr;

  const rdmapin_device_info info = query(efa.get());

  EXPECT_TRUE(info.is_model);
  EXPECT_FALSE(info.moves_data);
  EXPECT_EQ(info.numa_node, -1);
  EXPECT_TRUE(failed_with(rdmapin_device_ring(efa.get(), &ring), -EINVAL, "invalid-argument"));
  EXPECT_TRUE(
      failed_with(Cache(efa.get(), "watch=off").try_use(buffer.all()), -EFAULT, "unmapped-memory"));
}

TEST_F(Models, OverADeviceHaveTheLowerOfEachLimitAndANameThatOpensThemAgain) {
  const OwnedDevice uring = open_or_skip("io_uring");
  if (!uring) return;
  const OwnedDevice efa = model("model:efa, over=io_uring, max_regions=9");

  const rdmapin_device_info info = query(efa.get());

  EXPECT_TRUE(info.is_model && info.moves_data);
  EXPECT_FALSE(query(uring.get()).is_model);
  EXPECT_EQ(info.max_region_bytes, kGiB);
  EXPECT_EQ(query(model(info.name).get()).max_regions, 9U);
}

TEST_F(Models, ABadNameIsRefusedWithWhatWasProbablyMeant) {
  for (const auto& [name, hint] : {std::pair{"model:efa,page_entrys=1M", "nearest is page_entries"},
                                   {"model:mlx5", "nearest is model:mlx4"},
                                   {"efa", "model:efa"},
                                   {"model", "no model"},
                                   {"model:efa,ram=1G", "no parameter 'ram'"},
                                   {"model:efa,page_entries", "no value"},
                                   {"model:efa,page_entries=0", "cannot be '0'"},
                                   {"model:efa,max_regions=-1", "cannot be '-1'"},
                                   {"model:efa,over=none,over=none", "twice"},
                                   {"model:efa,over=model:efa", "another model"},
                                   {"model:efa,over=uring", "io_uring"},
                                   {"model:mlx4,ram=99999999E", "cannot be"},
                                   {"model:mlx4,log_mtts_per_seg=8", "cannot be '8'"}}) {
    rdmapin_device* device = nullptr;
    EXPECT_TRUE(failed_with(rdmapin_device_open(name, &device), -EINVAL, "invalid-argument"));
    EXPECT_TRUE(mentions(rdmapin_last_error()->message, hint));
  }
}

}  // namespace
}  // namespace rdmapin::test
