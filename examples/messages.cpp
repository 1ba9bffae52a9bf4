// Many messages in one buffer share one registration; revoking it kills the key that peers hold.
//
//   c++ -std=c++20 messages.cpp $(pkg-config --cflags --libs rdmapin)
#include <cstdlib>
#include <iostream>
#include <rdmapin/rdmapin.hpp>
#include <span>
#include <vector>

namespace {

constexpr std::size_t kMessages = 16;
constexpr std::size_t kValuesPerMessage = 512;

int fail(const rdmapin::Status& status) {
  const rdmapin::Error& error = status.error();
  std::cerr << error.cause << ": " << error.message << '\n' << error.remedy << '\n';
  return EXIT_FAILURE;
}

}  // namespace

int main() {
  const auto withdraw_key = [](std::size_t /*device*/, const rdmapin::Segment& region) {
    std::cout << "peers must forget rkey " << region.keys.rkey << '\n';
  };

  // Destroyed in reverse order: leases, then the cache, then its device.
  const auto device = rdmapin::Device::open();
  if (!device) return fail(device);
  auto cache = rdmapin::Cache::create(*device, "max_bytes=64M");
  if (!cache) return fail(cache);
  if (const auto status = cache->on_deregister(withdraw_key); !status) return fail(status);

  std::vector<double> storage(kMessages * kValuesPerMessage);
  const std::span values(storage);
  // The lease ends at once, and the registration stays in the cache.
  if (const auto whole = cache->acquire(values, RDMAPIN_REMOTE_READ); !whole) return fail(whole);

  for (std::size_t index = 0; index < kMessages; ++index) {
    const auto message = values.subspan(index * kValuesPerMessage, kValuesPerMessage);
    const auto lease = cache->acquire(message, RDMAPIN_REMOTE_READ);
    if (!lease) return fail(lease);
    // A runtime posts the message here, with lease->first().keys, and keeps the lease until the
    // completion arrives.
  }

  if (const auto status = cache->revoke(values); !status) return fail(status);

  const auto stats = cache->stats();
  if (!stats) return fail(stats);
  std::cout << "misses: " << stats->misses << ", hits: " << stats->hits << '\n';
}
