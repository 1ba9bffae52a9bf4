// libfabric exports no cache, but its verbs provider puts one behind fi_mr_reg.
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <cstring>

#include "contenders/contenders.hpp"
#include "harness/memory.hpp"

namespace rdmapin::bench {
namespace {

constexpr std::uint64_t kAccess = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

// Of the provider itself: rxm, which lies over it for FI_EP_RDM, would add work of its own.
Info find_verbs() {
  const Info hints(fi_allocinfo(), fi_freeinfo);
  require(hints != nullptr, "out of memory");
  hints->caps = FI_MSG | FI_RMA;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("verbs");
  fi_info* found = nullptr;
  if (fi_getinfo(FI_VERSION(1, 9), nullptr, nullptr, 0, hints.get(), &found) != 0) {
    throw Skip("its verbs provider finds no RDMA device");
  }
  return {found, fi_freeinfo};
}

// It registers on its own device, so the harness cannot see its misses.
class Libfabric final : public Contender {
 public:
  Libfabric() {
    require(fi_fabric(info_->fabric_attr, &fabric_, nullptr) == 0, "cannot open the fabric");
    require(fi_domain(fabric_, info_.get(), &domain_, nullptr) == 0, "cannot open the domain");
    Mapping page(page_size());
    const std::uint64_t first = key_of(page);
    require(key_of(page) == first, "a second use of a page did not hit");
    page.replace();
    require(key_of(page) != first, "memory events are off: a remapped page hit");
  }

  ~Libfabric() override {
    fi_close(&domain_->fid);
    fi_close(&fabric_->fid);
  }

  void use(const Uses& uses) override { each_use<fid_mr*>(uses, Register{domain_}, Close{}); }

 private:
  struct Register {
    fid_domain* domain;
    std::uint64_t operator()(void* address, std::size_t length, fid_mr*& region) const {
      require(fi_mr_reg(domain, address, length, kAccess, 0, 0, 0, &region, nullptr) == 0,
              "fi_mr_reg failed");
      return fi_mr_key(region);
    }
  };
  struct Close {
    void operator()(fid_mr* region) const { fi_close(&region->fid); }
  };

  std::uint64_t key_of(const Mapping& page) const {
    fid_mr* region = nullptr;
    const std::uint64_t key = Register{domain_}(page.data(), page_size(), region);
    Close{}(region);
    return key;
  }

  Info info_ = find_verbs();
  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
};

std::unique_ptr<Contender> make(Device& /*device*/, Budget /*budget*/) {
  return std::make_unique<Libfabric>();
}

}  // namespace

std::vector<ContenderKind> peer_contenders() { return {{"libfabric", make}}; }

}  // namespace rdmapin::bench
