#include <fmt/core.h>
#include <rdmapin/rdmapin.h>

#include "contenders/contenders.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::uint32_t kRights = RDMAPIN_LOCAL_WRITE | RDMAPIN_REMOTE_WRITE | RDMAPIN_REMOTE_READ;

[[noreturn]] void fail() { throw std::runtime_error(rdmapin_last_error()->message); }

int add(void* device, void* address, std::size_t length, std::uint32_t /*rights*/,
        rdmapin_keys* out) {
  const int result = static_cast<Device*>(device)->add(address, length, out->lkey);
  out->rkey = out->lkey;
  return result;
}

int remove(void* device, const rdmapin_keys* keys) {
  return static_cast<Device*>(device)->remove(keys->lkey);
}

class Rdmapin final : public Contender {
 public:
  Rdmapin(Device& device, std::size_t max_regions, std::string_view watch)
      : manual_(watch == "manual") {
    const rdmapin_device_ops ops{
        .struct_size = sizeof(rdmapin_device_ops), .reg = add, .dereg = remove};
    if (rdmapin_device_from_ops(&ops, &device, &device_) != 0) fail();
    const std::string settings =
        fmt::format("watch={},max_regions={},max_bytes={}", watch, max_regions, kAmpleBytes);
    if (rdmapin_cache_create(&device_, 1, settings.c_str(), &cache_) != 0) fail();
  }

  ~Rdmapin() override {
    rdmapin_cache_destroy(cache_);
    rdmapin_device_close(device_);
  }

  void use(const Uses& uses) override {
    each_use(uses, [cache = cache_](void* address, std::size_t length) {
      rdmapin_lease lease;
      if (rdmapin_acquire(cache, address, length, kRights, &lease) != 0) fail();
      const std::uint64_t key = lease.first.keys.lkey;
      rdmapin_release(&lease);
      return key;
    });
  }

  bool caches() const override { return true; }

  void settle() override {
    if (rdmapin_progress(cache_) != 0) fail();
    rdmapin_stats stats{.struct_size = sizeof(rdmapin_stats)};
    if (rdmapin_cache_stats(cache_, &stats) != 0) fail();
    if (std::string_view(stats.watch) == "off")
      throw Skip(fmt::format("nothing is kept: {}", stats.uncached_reason));
  }

  void before_unmap(void* address, std::size_t length) override {
    if (manual_) rdmapin_invalidate(cache_, address, length);
  }

 private:
  bool manual_;
  rdmapin_device* device_ = nullptr;
  rdmapin_cache* cache_ = nullptr;
};

std::unique_ptr<Contender> make(Device& device, std::size_t max_regions, std::string_view watch) {
  return std::make_unique<Rdmapin>(device, max_regions, watch);
}

}  // namespace

std::vector<ContenderKind> rdmapin_contenders() {
  return {
      {"fast", [](Device& device, std::size_t limit) { return make(device, limit, "fast"); }},
      {"strict", [](Device& device, std::size_t limit) { return make(device, limit, "strict"); }},
      {"manual", [](Device& device, std::size_t limit) { return make(device, limit, "manual"); }},
  };
}

}  // namespace rdmapin::bench
