// Message buffers from a pool, and a vector that lives in registered memory.
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <rdmapin/pool.hpp>
#include <vector>

namespace {

int report(const rdmapin::Error& error) {
  (void)std::fprintf(stderr, "%s: %s\n%s\n", error.cause.c_str(), error.message.c_str(),
                     error.remedy.c_str());
  return EXIT_FAILURE;
}

int send_and_receive(rdmapin::Cache& cache) {
  rdmapin::PoolOptions options{};
  options.buffer_size = 4096;
  options.buffers = 8;
  options.max_buffers = 32;
  options.reserve = 4;
  options.rights = RDMAPIN_LOCAL_WRITE;
  auto pool = rdmapin::Pool::create(cache, options);
  if (!pool) return report(pool.error());

  // A runtime posts each with first().keys.lkey, and drops it when the send has completed.
  std::vector<rdmapin::Buffer> in_flight;
  while (auto buffer = pool->wait(std::chrono::milliseconds{1})) {
    in_flight.push_back(std::move(*buffer));
  }
  const auto reply = pool->take(RDMAPIN_POOL_RECEIVER);
  if (!reply) return report(reply.error());
  std::printf("senders got %zu buffers, and a receiver still got one\n", in_flight.size());
  return EXIT_SUCCESS;
}

int offer_a_vector(rdmapin::Cache& cache) {
  rdmapin::MemoryResource registered{cache, RDMAPIN_REMOTE_READ};
  try {
    const std::pmr::vector<double> values(1000, 0.5, &registered);
    const auto segment = registered.segment(values.data());
    if (!segment) return report(segment.error());
    std::printf("the vector is at 0x%" PRIx64 ", rkey %" PRIu64 "\n", segment->remote_addr,
                segment->keys.rkey);
  } catch (const rdmapin::AllocationError& failure) {
    return report(failure.error());
  }
  return EXIT_SUCCESS;
}

}  // namespace

int main() {
  auto device = rdmapin::Device::open();
  if (!device) return report(device.error());
  auto cache = rdmapin::Cache::create(*device);
  if (!cache) return report(cache.error());
  const int status = send_and_receive(*cache);
  return status != EXIT_SUCCESS ? status : offer_a_vector(*cache);
}
