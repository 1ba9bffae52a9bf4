#include <deque>
#include <functional>

#include "contenders/contenders.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

// Registers on every use, and deregisters the oldest region once more than `kept` are left.
class Uncached final : public Contender {
 public:
  Uncached(Device& device, std::size_t kept) : device_(device), kept_(kept) {}

  ~Uncached() override {
    for (const std::uint64_t key : keys_) device_.remove(key);
  }

  void use(const Uses& uses) override {
    each_use<std::uint64_t>(uses, std::bind_front(&Uncached::add, this), [this](std::uint64_t key) {
      if (kept_ == 0) return remove(key);
      keys_.push_back(key);
      if (keys_.size() <= kept_) return;
      remove(keys_.front());
      keys_.pop_front();
    });
  }

  void exchange(const Exchanges& exchanges) override {
    each_exchange<std::uint64_t>(exchanges, std::bind_front(&Uncached::add, this),
                                 std::bind_front(&Uncached::remove, this));
  }

 private:
  std::uint64_t add(void* address, std::size_t length, std::uint64_t& key) {
    require(device_.add(address, length, key) == 0, "the device refused a registration");
    return key;
  }

  void remove(std::uint64_t key) {
    require(device_.remove(key) == 0, "the device refused a deregistration");
  }

  Device& device_;
  std::size_t kept_;
  std::deque<std::uint64_t> keys_;
};

std::unique_ptr<Contender> make_no_cache(Device& device, Budget /*budget*/) {
  return std::make_unique<Uncached>(device, 0);
}

// Makes the device calls that a cache with this limit makes on misses, and nothing else.
std::unique_ptr<Contender> make_device_only(Device& device, Budget budget) {
  return std::make_unique<Uncached>(device, budget.regions);
}

}  // namespace

std::vector<ContenderKind> uncached_contenders() {
  return {{"no-cache", make_no_cache}, {"device", make_device_only}};
}

}  // namespace rdmapin::bench
