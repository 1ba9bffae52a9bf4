#pragma once

#include <atomic>
#include <cerrno>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/settings.hpp"
#include "cache/entry.hpp"
#include "device/device.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {

// Why an acquire failed, as plain facts. The wording is left to diagnosis.
struct Refusal {
  enum class Kind : std::uint8_t {
    none,
    not_cached,
    too_large,
    unsupported_access,
    odp_unsupported,
    too_many_threads,
    cancelled,
    device,  // refused, or is certain to
  };
  Kind kind = Kind::none;
  int code = 0;
  std::size_t device = 0;
  Range range;  // the region that was refused
  Rights rights;
  // What this acquire needs besides: regions and page entries on that device, and bytes on all.
  Usage own;
  std::optional<PageSize> page;
  std::uint64_t rolled_back = 0;  // regions
  Paging paging = Paging::pinned;

  explicit operator bool() const { return kind != Kind::none; }
  bool shortage() const { return code == -ENOMEM || code == -EAGAIN || code == -ENOSPC; }
};

// How a request is laid out in regions. It is the same on every device.
struct Layout {
  Range range;
  std::uint64_t piece_bytes = 0;
  std::uint64_t pieces = 1;
  PageSize page = base_page();
  Paging paging = Paging::pinned;
};

// Runs job(0) to job(count - 1), on several threads if that is allowed, and waits for them. It
// starts no more after one has returned false. False if it was cancelled.
using JobRunner = std::function<bool(std::size_t count, bool may_use_threads,
                                     const std::function<bool(std::size_t)>& job)>;

// A cache's devices, used as one. No lock of the cache is held during these calls.
class DeviceSet {
 public:
  explicit DeviceSet(std::span<Device* const> devices);
  DeviceSet(const DeviceSet&) = delete;
  DeviceSet& operator=(const DeviceSet&) = delete;
  ~DeviceSet();

  std::size_t size() const { return devices_.size(); }
  const Device& operator[](std::size_t index) const { return *devices_[index]; }
  Rights rights() const { return rights_; }
  bool thread_safe() const;
  // Whether dropping entries here can make room on `other`.
  bool competes_with(const Device& other) const;

  // The limits that the settings give, with defaults for the rest, out of what arenas leave.
  Usage limits(const Settings& settings, const Usage& resident) const;
  std::uint32_t page_entries(const Entry& entry) const;

  // Refuses what no eviction could make room for.
  Refusal lay_out(Range wanted, std::uint32_t flags, Layout& out) const;
  // Whether a shortage is worth evicting for.
  bool could_ever_fit(const Refusal& refusal, const Entry& entry) const;

  // Stops at the first refusal. What was registered until then is left for deregister.
  Refusal register_entry(Entry& entry, const JobRunner* runner, bool may_use_threads);
  // Returns the first failure. A later call goes on from there.
  int deregister_entry(Entry& entry, bool announce);

  // Does nothing for a pinned entry.
  int prefetch(const Entry& entry, Range range, std::uint32_t flags) const;

  void on_deregister(rdmapin_deregister_fn callback, void* user);
  // Whether this thread is inside a device call or that callback, of any cache.
  static bool inside_call();

  static std::uint64_t deregistrations_in_process();
  void add_to(rdmapin_stats& stats) const;

 private:
  Refusal register_region(const Entry& entry, std::size_t slot, rdmapin_keys& keys);
  int deregister(std::size_t device, const Region& region, const rdmapin_keys& keys, bool announce);
  Refusal refuse_for_memlock(const Layout& layout, Rights rights) const;

  std::vector<Device*> devices_;
  Rights rights_ = Rights::all();
  std::size_t smallest_ = 0;  // the device with the smallest largest region
  std::uint64_t charged_ = 0;
  std::uint64_t memlock_limit_;  // when the cache was made; looked up again before it refuses

  std::mutex callback_mutex_;
  rdmapin_deregister_fn callback_ = nullptr;
  void* callback_user_ = nullptr;

  std::atomic<std::uint64_t> registrations_{0};
  std::atomic<std::uint64_t> deregistrations_{0};
  std::atomic<std::uint64_t> failed_deregistrations_{0};
};

}  // namespace rdmapin::core
