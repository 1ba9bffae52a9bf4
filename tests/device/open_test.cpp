#include <infiniband/verbs.h>
#include <rdmapin/uring.h>
#include <rdmapin/verbs.h>
#include <sys/syscall.h>

#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

TEST(Opening, IoUringHasTheKernelsLimitsAndARingButNoDomain) {
  const OwnedDevice device = open_or_skip("io_uring");
  if (!device) return;
  io_uring* ring = nullptr;
  ibv_pd* pd = nullptr;

  const rdmapin_device_info info = query(device.get());

  EXPECT_STREQ(info.name, "io_uring");
  EXPECT_EQ(info.max_region_bytes, 1U << 30);
  EXPECT_EQ(info.max_regions, 16384U);
  EXPECT_TRUE(succeeded(rdmapin_device_ring(device.get(), &ring)));
  EXPECT_NE(ring, nullptr);
  EXPECT_TRUE(failed_with(rdmapin_device_pd(device.get(), &pd), -EINVAL, "invalid-argument"));
}

TEST(Opening, VerbsHasTheCardsLimitsAndOpensByItsName) {
  const OwnedDevice device = open_or_skip("verbs");
  if (!device) return;
  io_uring* ring = nullptr;
  ibv_pd* pd = nullptr;
  must(rdmapin_device_pd(device.get(), &pd));
  ibv_device_attr card{};
  ASSERT_EQ(ibv_query_device(pd->context, &card), 0);

  const rdmapin_device_info info = query(device.get());

  EXPECT_EQ(info.name, std::string{"verbs:"} + ibv_get_device_name(pd->context->device));
  EXPECT_EQ(info.max_regions, static_cast<std::uint64_t>(card.max_mr));
  EXPECT_EQ(info.max_region_bytes, card.max_mr_size == UINT64_MAX ? 0 : card.max_mr_size);
  EXPECT_STREQ(query(open_or_skip(info.name).get()).name, info.name);
  EXPECT_TRUE(failed_with(rdmapin_device_ring(device.get(), &ring), -EINVAL, "invalid-argument"));
}

TEST(Opening, AutoPrefersVerbsToIoUring) {
  if (!open_or_skip("io_uring")) return;
  rdmapin_device* opened = nullptr;
  const bool has_card = rdmapin_device_open("verbs", &opened) == 0;
  const OwnedDevice card{has_card ? opened : nullptr};

  for (const char* name : {"auto", static_cast<const char*>(nullptr)}) {
    must(rdmapin_device_open(name, &opened));
    const OwnedDevice device{opened};
    EXPECT_STREQ(query(opened).name, has_card ? query(card.get()).name : "io_uring");
  }
}

TEST(Opening, AnUnknownNameListsTheKnownOnes) {
  rdmapin_device* device = nullptr;

  EXPECT_TRUE(failed_with(rdmapin_device_open("iouring", &device), -EINVAL, "invalid-argument"));

  EXPECT_TRUE(mentions(last_error_text(), "iouring"));
  EXPECT_TRUE(mentions(last_error_text(), "io_uring"));
  EXPECT_EQ(device, nullptr);
}

TEST(Opening, AMissingCardIsNamed) {
  rdmapin_device* device = nullptr;

  EXPECT_TRUE(failed_with(rdmapin_device_open("verbs:absent_9", &device), -ENODEV, "no-device"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "absent_9"));
}

TEST(Opening, RefusedIoUringSaysWhatToAllow) {
  run_in_child({.refused_calls = {SYS_io_uring_setup}}, [] {
    rdmapin_device* device = nullptr;

    EXPECT_TRUE(failed_with(rdmapin_device_open("io_uring", &device), -EPERM, "no-device"));

    EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "io_uring_setup"));
    EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "seccomp"));
  });
}

TEST(Opening, CallbacksReportTheLimitsThatTheyWereGiven) {
  const FakeDevice limited{{.max_region_bytes = 1 << 20, .max_regions = 7}};
  const FakeDevice unlimited;

  EXPECT_EQ(query(limited.get()).max_region_bytes, 1U << 20);
  EXPECT_EQ(query(limited.get()).max_regions, 7U);
  EXPECT_EQ(query(unlimited.get()).max_region_bytes, 0U);
  EXPECT_EQ(query(unlimited.get()).max_regions, 0U);
}

TEST(Opening, CallbacksNeedBothFunctionsAndTheirSize) {
  const auto reg = [](void*, void*, size_t, uint32_t, rdmapin_keys*) { return 0; };
  const auto dereg = [](void*, const rdmapin_keys*) { return 0; };
  constexpr std::size_t kSize = sizeof(rdmapin_device_ops);
  rdmapin_device* device = nullptr;

  for (const rdmapin_device_ops& ops :
       {rdmapin_device_ops{0, reg, dereg}, {kSize, nullptr, dereg}, {kSize, reg, nullptr}}) {
    EXPECT_TRUE(
        failed_with(rdmapin_device_from_ops(&ops, nullptr, &device), -EINVAL, "invalid-argument"));
  }
}

}  // namespace
}  // namespace rdmapin::test
