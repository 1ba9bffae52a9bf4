#include <netinet/in.h>
#include <rdma/fi_domain.h>
#include <rdmapin/fabric.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <fstream>

#include "support/child.hpp"
#include "support/fixtures.hpp"
#include "support/text.hpp"

namespace rdmapin::test {
namespace {

// Null if it does not open.
OwnedDevice try_open(const char* name) {
  rdmapin_device* device = nullptr;
  rdmapin_device_open(name, &device);
  return OwnedDevice{device};
}

bool libfabric_is_mapped() {
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libfabric.so") != std::string::npos) return true;
  }
  return false;
}

int listening_sockets() {
  int count = 0;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0) count += listens;
  }
  return count;
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST(Loading, OnlyALibfabricDeviceLoadsItAndSignalHandlersStay) {
  run_in_child({}, [] {
    const Mapping buffer{pages(1)};
    for (const char* name : {"verbs", "io_uring"}) {
      if (const OwnedDevice device = try_open(name)) {
        Cache{device.get()}.use(buffer.all());
        EXPECT_NE(try_open("auto"), nullptr);
      }
    }
    EXPECT_FALSE(libfabric_is_mapped());
    const auto handlers = signal_handlers();

    const OwnedDevice device = try_open("fabric:tcp");

    if (!device) GTEST_SKIP() << last_error_text();
    EXPECT_TRUE(libfabric_is_mapped());
    EXPECT_EQ(signal_handlers(), handlers);
  });
}

TEST(Loading, AutoFallsBackToAProviderThatPinsNothing) {
  run_in_child({.refused_calls = {SYS_io_uring_setup}}, [] {
    if (try_open("verbs")) GTEST_SKIP() << "this machine has a card";
    if (!try_open("fabric:tcp")) GTEST_SKIP() << last_error_text();

    const OwnedDevice device = try_open("auto");

    ASSERT_NE(device, nullptr) << last_error_text();
    EXPECT_STREQ(query(device.get()).name, "fabric:tcp");
    EXPECT_EQ(query(device.get()).pins, 0U);
  });
}

class Tcp : public testing::Test {
 protected:
  void SetUp() override {
    if (!device) GTEST_SKIP() << last_error_text();
    must(rdmapin_device_fabric(device.get(), &objects));
  }

  Mapping buffer{pages(8)};
  const int listening_before = listening_sockets();
  OwnedDevice device = try_open("fabric:tcp");
  rdmapin_fabric_objects objects{.struct_size = sizeof objects};
};

TEST_F(Tcp, ListensNowhereAndOffersLoopback) {
  ASSERT_EQ(objects.info->src_addrlen, sizeof(sockaddr_in));
  const auto* address = static_cast<const sockaddr_in*>(objects.info->src_addr);

  EXPECT_EQ(ntohl(address->sin_addr.s_addr), INADDR_LOOPBACK);
  EXPECT_EQ(objects.info->ep_attr->type, FI_EP_RDM);
  EXPECT_EQ(listening_sockets(), listening_before);
}

TEST_F(Tcp, TwoDevicesOnOneDomainNeverShareAKey) {
  rdmapin_device* opened = nullptr;
  const rdmapin_domain_options options{.struct_size = sizeof options, .first_key = 1};
  must(rdmapin_device_from_domain(objects.domain, objects.info, &options, &opened));
  const OwnedDevice borrowed{opened};
  const Cache cache{{device.get(), borrowed.get()}, nullptr};
  const std::uint64_t pinned = kernel_pinned_bytes();

  const Lease lease = cache.acquire(buffer.all(), kRemoteReadWrite);

  EXPECT_NE(lease.segments(1).at(0).keys.rkey, lease.key());
  EXPECT_EQ(fi_mr_key(static_cast<fid_mr*>(lease.first().keys.handle)), lease.key());
  EXPECT_LE(kernel_pinned_bytes(), pinned);
}

TEST_F(Tcp, AHoleIsRefused) {
  const Cache cache{device.get()};
  unmap(buffer.page(3));

  EXPECT_TRUE(failed_with(cache.try_use(buffer.all()), -EFAULT, "unmapped-memory"));
}

TEST_F(Tcp, ReadOnlyMemoryIsRefusedOnlyForWriting) {
  const Cache cache{device.get()};
  protect(buffer.page(3), PROT_READ);

  EXPECT_TRUE(
      failed_with(cache.try_use(buffer.all(), RDMAPIN_REMOTE_WRITE), -EFAULT, "read-only-memory"));
  EXPECT_TRUE(succeeded(cache.try_use(buffer.all(), RDMAPIN_REMOTE_READ)));
}

TEST_F(Tcp, AnUnknownProviderListsThoseThatOpen) {
  rdmapin_device* other = nullptr;

  EXPECT_TRUE(failed_with(rdmapin_device_open("fabric:absent", &other), -ENODEV, "no-device"));

  EXPECT_TRUE(mentions(rdmapin_last_error()->message, "absent"));
  EXPECT_TRUE(mentions(rdmapin_last_error()->remedy, "fabric:tcp"));
}

}  // namespace
}  // namespace rdmapin::test
