// RDMA reads and writes between the segment and a small staging region.
#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "transfer/loopback.hpp"
#include "transfer/movers.hpp"

namespace rdmapin::transfer {
namespace {

struct DropStaging {
  void operator()(ibv_mr* region) const {
    void* memory = region->addr;
    ibv_dereg_mr(region);
    munmap(memory, kChunkBytes);
  }
};
using Staging = std::unique_ptr<ibv_mr, DropStaging>;

// Registered directly, so that it stays out of the statistics of the cache being checked.
Staging make_staging(ibv_pd* pd, std::string& why_not) {
  void* memory =
      mmap(nullptr, kChunkBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    why_not = failure_text("cannot map a staging buffer", errno);
    return nullptr;
  }
  Staging staging(ibv_reg_mr(pd, memory, kChunkBytes, IBV_ACCESS_LOCAL_WRITE));
  if (!staging) {
    why_not = failure_text("cannot register a 256 KiB staging buffer", errno);
    munmap(memory, kChunkBytes);
  }
  return staging;
}

class VerbsMover final : public Mover {
 public:
  VerbsMover(Staging staging, std::unique_ptr<Loopback> loopback)
      : staging_(std::move(staging)), loopback_(std::move(loopback)) {}

  const char* method() const override { return "RDMA reads and writes over a loopback connection"; }

  int read(const rdmapin_segment& segment, std::span<std::byte> into) override {
    return for_each_chunk(segment, into.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(mutex_);
      const int status = loopback_->rdma_read(local(length), remote(segment, offset));
      if (status == 0) std::memcpy(&into[offset], staging_->addr, length);
      return status;
    });
  }

  int write(const rdmapin_segment& segment, std::span<const std::byte> from) override {
    return for_each_chunk(segment, from.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(mutex_);
      std::memcpy(staging_->addr, &from[offset], length);
      return loopback_->rdma_write(local(length), remote(segment, offset));
    });
  }

 private:
  LocalBuffer local(std::uint32_t length) const { return {staging_->addr, length, staging_->lkey}; }

  static RemoteBuffer remote(const rdmapin_segment& segment, std::size_t offset) {
    return {segment.remote_addr + offset, static_cast<std::uint32_t>(segment.keys.rkey)};
  }

  std::mutex mutex_;
  Staging staging_;
  std::unique_ptr<Loopback> loopback_;
};

}  // namespace

std::unique_ptr<Mover> open_verbs_mover(ibv_pd* pd, std::string& why_not) {
  auto loopback = Loopback::open(pd, &why_not);
  if (!loopback) return nullptr;
  Staging staging = make_staging(pd, why_not);
  if (!staging) return nullptr;
  return std::make_unique<VerbsMover>(std::move(staging), std::move(loopback));
}

}  // namespace rdmapin::transfer
