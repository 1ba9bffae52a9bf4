#pragma once

#include <sys/prctl.h>

#include <stdexcept>

#include "liveness/busy_threads.hpp"
#include "stress/buffer.hpp"
#include "stress/devices.hpp"
#include "stress/footprint.hpp"
#include "support/fixtures.hpp"
#include "support/waiting.hpp"

namespace rdmapin::test {

// Leaves most of an ordinary user's lockable memory to the tests that run alongside.
inline constexpr const char* kSmallCache = "max_regions=32,max_bytes=1M";

// Stamps the memory and reads it back through a lease. Throws if the bytes differ.
inline void use_and_compare(const Cache& cache, const Peer& peer, Memory memory) {
  stamp(memory);
  const auto fresh = peer.reads(cache.acquire(memory, RDMAPIN_REMOTE_READ), memory);
  if (!fresh) throw std::runtime_error{fresh.message()};
}

// A test on each real device, which ends the process if it hangs.
class LivenessTest : public RealCachingTest {
 protected:
  // io_uring charges a huge page in full.
  LivenessTest() {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    watchdog_.begin(0, "the test's own thread");
  }
  ~LivenessTest() override { prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0); }

  void use(const Cache& cache, Memory memory) const { use_and_compare(cache, peer(), memory); }

  // Leaves memory unmapped that the cache kept.
  void use_new_mapping(const Cache& cache) const {
    Buffer buffer;
    buffer.map(pages(2));
    use(cache, buffer.all());
  }

 private:
  Watchdog watchdog_;
};

}  // namespace rdmapin::test
