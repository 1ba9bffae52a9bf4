// This program is not linked with the library: only the plugin brings it in.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>
#include <stdexcept>

#include "liveness/busy_threads.hpp"
#include "stress/buffer.hpp"
#include "stress/devices.hpp"
#include "stress/footprint.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {
namespace {

constexpr int kNoDevice = 1;

int load_transfer_and_unload(const std::string& device, Memory memory) {
  void* const plugin = dlopen(PLUGIN, RTLD_NOW);
  if (plugin == nullptr) throw std::runtime_error{dlerror()};
  using Transfer = int (*)(const char*, std::byte*, std::size_t);
  const auto transfer = reinterpret_cast<Transfer>(dlsym(plugin, "transfer_once"));
  stamp(memory);
  const int result = transfer(device.c_str(), memory.data(), memory.size());
  dlclose(plugin);
  return result;
}

using Unloading = testing::TestWithParam<std::string>;
RUN_LONG_TESTS_ON_REAL_DEVICES(Unloading);

TEST_P(Unloading, APluginComesAndGoesWhileThreadsUnmapAndLeavesNothing) {
  Watchdog watchdog;
  const Mapping buffer{pages(4)};
  // Each thread ends after the code that it used was closed.
  const auto round = [&] {
    watchdog.begin(0, "loading and unloading");
    return std::async(std::launch::async, load_transfer_and_unload, GetParam(), buffer.page(0))
        .get();
  };
  if (round() == kNoDevice && std::getenv("RDMAPIN_TEST_GUEST") == nullptr) {
    GTEST_SKIP() << "no " << GetParam() << " device";
  }
  const Footprint before = Footprint::now();
  {
    const BusyThreads unmapping{2, "unmapping", [&](std::size_t) {
                                  madvise(buffer.page(3).data(), pages(1), MADV_DONTNEED);
                                  Buffer{}.map(pages(2));
                                }};
    for (std::size_t i = 0; i < scaled(60); ++i) ASSERT_EQ(round(), 0);
  }
  EXPECT_EQ(dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD), nullptr) << "it was never unloaded";
  EXPECT_EQ(Footprint::now().descriptors, before.descriptors);
  EXPECT_TRUE(eventually([&] { return Footprint::now().threads <= before.threads; }));
}

}  // namespace
}  // namespace rdmapin::test
