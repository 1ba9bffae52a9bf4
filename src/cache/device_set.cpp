#include "cache/device_set.hpp"

#include <algorithm>
#include <cerrno>

#include "device/foreign_call.hpp"
#include "os/mappings.hpp"
#include "os/memlock.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

constexpr std::uint64_t kDefaultRegions = 16384;

constinit std::atomic<std::uint64_t> all_deregistrations{0};
constinit thread_local unsigned call_depth = 0;

class InsideCall {
 public:
  InsideCall() { ++call_depth; }
  InsideCall(const InsideCall&) = delete;
  InsideCall& operator=(const InsideCall&) = delete;
  ~InsideCall() { --call_depth; }
};

bool is_charged(const Device& device) {
  const MemlockCharge charge = device.traits().charge;
  return charge == MemlockCharge::process || charge == MemlockCharge::user;
}

std::uint64_t half_of(std::uint64_t limit) { return limit == kUnlimited ? limit : limit / 2; }

}  // namespace

DeviceSet::DeviceSet(std::span<Device* const> devices)
    : devices_(devices.begin(), devices.end()), memlock_limit_(own_memlock().effective_limit()) {
  for (std::size_t index = 0; index < size(); ++index) {
    const DeviceTraits& traits = devices_[index]->traits();
    rights_ = rights_ & traits.rights;
    if (traits.max_region_bytes < devices_[smallest_]->traits().max_region_bytes) smallest_ = index;
    if (is_charged(*devices_[index])) ++charged_;
    devices_[index]->add_user();
  }
}

DeviceSet::~DeviceSet() {
  for (Device* device : devices_) device->remove_user();
}

bool DeviceSet::thread_safe() const {
  return std::all_of(devices_.begin(), devices_.end(),
                     [](const Device* device) { return device->traits().thread_safe; });
}

bool DeviceSet::competes_with(const Device& other) const {
  return (charged_ != 0 && is_charged(other)) ||
         std::find(devices_.begin(), devices_.end(), &other) != devices_.end();
}

// The defaults leave half of everything to the program's own queues and registrations.
Usage DeviceSet::limits(const Settings& settings) const {
  Usage limit{kDefaultRegions, physical_memory() / 8, kUnlimited};
  std::uint64_t may_be_charged = 0;
  for (const Device* device : devices_) {
    const DeviceTraits& traits = device->traits();
    limit.regions = std::min(limit.regions, half_of(traits.max_regions));
    limit.page_entries = std::min(limit.page_entries, half_of(traits.max_page_entries));
    if (traits.charge != MemlockCharge::none) ++may_be_charged;
  }
  if (may_be_charged != 0) limit.bytes = std::min(limit.bytes, memlock_limit_ / 2 / may_be_charged);
  return {settings.max_regions.value_or(limit.regions), settings.max_bytes.value_or(limit.bytes),
          settings.max_page_entries.value_or(limit.page_entries)};
}

Refusal DeviceSet::lay_out(Range wanted, std::uint32_t flags, Layout& out) const {
  const Rights rights{flags};
  const PageSize page = base_page();
  const std::uint64_t largest = devices_[smallest_]->traits().max_region_bytes;
  out = {(flags & RDMAPIN_EXACT) != 0 ? wanted : wanted.whole_pages(page), largest};
  if (wanted.size() <= largest) {
    // Rounding to pages must not push a request over the limit.
    if (out.range.size() > largest) out.range = wanted;
  } else if ((flags & RDMAPIN_SPLIT) == 0) {
    return {Refusal::Kind::too_large, -E2BIG, smallest_, wanted, rights};
  } else {
    // Pieces end on page boundaries, so that no page is pinned twice.
    if (largest < page.bytes()) out.range = wanted;
    out.piece_bytes = largest < page.bytes() ? largest : page.round_down(largest);
    out.pieces = divide_up(out.range.size(), out.piece_bytes);
    // A wild length must fail as such, before a table of keys is allocated for it.
    if (out.range.size() > physical_memory() && !fully_mapped(wanted.whole_pages(page))) {
      return {Refusal::Kind::device, -EFAULT, 0, wanted, rights};
    }
  }

  for (std::size_t index = 0; index < size(); ++index) {
    const DeviceTraits& traits = devices_[index]->traits();
    if (!traits.rights.includes(rights)) {
      return {Refusal::Kind::unsupported_access, -EOPNOTSUPP, index, wanted, rights};
    }
    if (out.pieces > traits.max_regions) {
      return {Refusal::Kind::device, -ENOSPC, index, out.range, rights, {out.pieces - 1}};
    }
  }
  return refuse_for_memlock(out, rights);
}

// io_uring would first fault in and pin all the memory, and only then find the limit.
Refusal DeviceSet::refuse_for_memlock(const Layout& layout, Rights rights) const {
  const std::uint64_t charge = saturating_multiply(layout.range.size(), charged_);
  if (charge <= memlock_limit_ || charge <= own_memlock().effective_limit()) return {};
  const auto first = std::find_if(devices_.begin(), devices_.end(),
                                  [](const Device* device) { return is_charged(*device); });
  return {Refusal::Kind::device, -ENOMEM, static_cast<std::size_t>(first - devices_.begin()),
          layout.range,          rights,  {.bytes = charge - layout.range.size()}};
}

bool DeviceSet::could_ever_fit(const Refusal& refusal, const Entry& entry) const {
  if (!refusal.shortage()) return false;
  const DeviceTraits& traits = devices_[refusal.device]->traits();
  const Usage usage = entry.usage();
  if (usage.page_entries > traits.max_page_entries) return false;
  if (refusal.code != -ENOMEM || traits.charge == MemlockCharge::none) return true;
  return usage.bytes <= physical_memory() &&
         (usage.bytes <= memlock_limit_ || usage.bytes <= own_memlock().effective_limit());
}

Refusal DeviceSet::register_entry(Entry& entry) {
  const InsideCall inside;
  for (std::size_t index = 0; index < size(); ++index) {
    for (std::uint64_t number = 0; number < entry.pieces(); ++number) {
      const Range piece = entry.piece(number);
      rdmapin_keys keys;
      if (const int code = devices_[index]->register_region(piece, entry.rights, keys)) {
        const Usage own{number, piece.begin - entry.range().begin + index * entry.range().size()};
        return {Refusal::Kind::device, code, index, piece, entry.rights, own};
      }
      registrations_.fetch_add(1, std::memory_order_relaxed);
      if (index == 0 && number == 0) entry.hot().keys = keys;
      if (entry.table) entry.table->keys.push_back(keys);
    }
  }
  return {};
}

int DeviceSet::deregister_entry(Entry& entry, bool announce) {
  // A region whose deregistration failed was announced then.
  bool announced = entry.failed_deregistrations != 0;
  if (!entry.table) return deregister(0, entry.range(), entry.hot().keys, announce && !announced);
  for (auto& keys = entry.table->keys; !keys.empty(); keys.pop_back(), announced = false) {
    const std::size_t last = keys.size() - 1;
    const int code = deregister(last / entry.pieces(), entry.piece(last % entry.pieces()),
                                keys.back(), announce && !announced);
    if (code != 0) return code;
  }
  return 0;
}

int DeviceSet::deregister(std::size_t device, Range range, const rdmapin_keys& keys,
                          bool announce) {
  const InsideCall inside;
  std::unique_lock lock{callback_mutex_};
  const rdmapin_deregister_fn callback = callback_;
  void* const user = callback_user_;
  lock.unlock();
  if (announce && callback != nullptr) {
    const rdmapin_segment region{range.pointer(), range.size(), keys.remote_base, keys};
    // The key goes whatever the callback does.
    foreign_call([&] {
      callback(user, device, &region);
      return 0;
    });
  }
  const int code = devices_[device]->deregister_region(keys);
  if (code == 0) ++all_deregistrations;
  (code == 0 ? deregistrations_ : failed_deregistrations_).fetch_add(1, std::memory_order_relaxed);
  return code;
}

void DeviceSet::on_deregister(rdmapin_deregister_fn callback, void* user) {
  const std::lock_guard lock{callback_mutex_};
  callback_ = callback;
  callback_user_ = user;
}

std::uint64_t DeviceSet::deregistrations_in_process() { return all_deregistrations; }

bool DeviceSet::inside_call() { return call_depth != 0; }

void DeviceSet::add_to(rdmapin_stats& stats) const {
  stats.deregistrations = deregistrations_;
  stats.failed_deregistrations = failed_deregistrations_;
  stats.registrations = registrations_;
}

}  // namespace rdmapin::core
