#include "contenders/contenders.hpp"
#include "contenders/floor_calls.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

class Floor final : public Contender {
 public:
  void use(const Uses& uses) override {
    each_use(uses, [this](void* address, std::size_t length) {
      rdmapin_lease lease;
      require(floor_acquire(&keys_, address, length, &lease) == 0, "the bare call failed");
      const std::uint64_t key = lease.first.keys.lkey;
      floor_release(&lease);
      return key;
    });
  }

 private:
  rdmapin_keys keys_{};
};

std::unique_ptr<Contender> make(Device& /*device*/, std::size_t /*max_regions*/) {
  return std::make_unique<Floor>();
}

}  // namespace

std::vector<ContenderKind> floor_contenders() { return {{"floor", make}}; }

}  // namespace rdmapin::bench
