#pragma once

#include <rdmapin/rdmapin.h>

#include <cstdint>
#include <functional>

#include "support/cache.hpp"

namespace rdmapin::test {

// A callback device whose keys are those of a real one, so that they can be judged by bytes.
class RelayDevice {
 public:
  struct Behaviour {
    std::uint64_t max_region_bytes = 0;
    // Each runs first in its device call.
    std::function<void()> on_register, on_deregister;
  };

  RelayDevice(rdmapin_device* real, Behaviour behaviour);

  rdmapin_device* get() const { return device_.get(); }

 private:
  static int add(void* self, void* addr, std::size_t length, std::uint32_t rights,
                 rdmapin_keys* out);
  static int remove(void* self, const rdmapin_keys* keys);

  Behaviour behaviour_;
  Cache real_;
  OwnedDevice device_;
};

}  // namespace rdmapin::test
