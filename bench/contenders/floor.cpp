#include <bit>

#include "contenders/contenders.hpp"
#include "contenders/floor_calls.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

class Floor final : public Contender {
 public:
  void use(const Uses& uses) override { each_use<rdmapin_lease>(uses, Fill{&table_}, Clear{}); }

  void exchange(const Exchanges& exchanges) override {
    each_exchange<rdmapin_lease>(exchanges, Fill{&table_}, Clear{});
  }

  void expect(Buffer memory, std::size_t stride) override {
    const int shift = std::countr_zero(std::bit_floor(stride));
    // Written, so that the records do not all lie on the kernel's one page of zeros.
    records_.assign((memory.length >> shift) + 1, {.lkey = 1});
    table_ = {reinterpret_cast<std::uintptr_t>(memory.address), shift, records_.data()};
  }

 private:
  struct Fill {
    const FloorTable* table;
    std::uint64_t operator()(void* address, std::size_t length, rdmapin_lease& lease) const {
      require(floor_acquire(table, address, length, &lease) == 0, "the bare call failed");
      return lease.first.keys.lkey;
    }
  };
  struct Clear {
    void operator()(rdmapin_lease& lease) const { floor_release(&lease); }
  };

  std::vector<rdmapin_keys> records_;
  FloorTable table_{};
};

std::unique_ptr<Contender> make_floor(Device& /*device*/, Budget /*budget*/) {
  return std::make_unique<Floor>();
}

}  // namespace

std::vector<ContenderKind> floor_contenders() { return {{"floor", make_floor}}; }

}  // namespace rdmapin::bench
