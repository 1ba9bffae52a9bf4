#include "cache/device_set.hpp"

#include <algorithm>
#include <cerrno>

#include "device/card_limits.hpp"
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

std::uint64_t page_entries_on(const Device& device, const Entry& entry) {
  std::uint64_t entries = 0;
  for (std::uint64_t number = 0; number < entry.pieces(); ++number) {
    entries += device.page_entries_for(entry.region(number));
  }
  return entries;
}

std::uint64_t half_left(std::uint64_t limit, std::uint64_t taken) {
  return limit == kUnlimited ? limit : (limit - std::min(limit, taken)) / 2;
}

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
Usage DeviceSet::limits(const Settings& settings, const Usage& resident) const {
  Usage limit{kDefaultRegions, physical_memory() / 8, kUnlimited};
  std::uint64_t may_be_charged = 0;
  for (const Device* device : devices_) {
    const DeviceTraits& traits = device->traits();
    limit.regions = std::min(limit.regions, half_left(traits.max_regions, resident.regions));
    limit.page_entries =
        std::min(limit.page_entries, half_left(traits.max_page_entries, resident.page_entries));
    if (traits.charge != MemlockCharge::none) ++may_be_charged;
  }
  // Each device pins the same pages again, and is charged again.
  if (may_be_charged != 0) {
    limit.bytes = std::min(limit.bytes, half_left(memlock_limit_ / may_be_charged, resident.bytes));
  }
  return {settings.max_regions.value_or(limit.regions), settings.max_bytes.value_or(limit.bytes),
          settings.max_page_entries.value_or(limit.page_entries)};
}

std::uint32_t DeviceSet::page_entries(const Entry& entry) const {
  std::uint64_t most = 0;
  for (const Device* device : devices_) most = std::max(most, page_entries_on(*device, entry));
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(most, UINT32_MAX));
}

Refusal DeviceSet::lay_out(Range wanted, std::uint32_t flags, Layout& out) const {
  const Rights rights{flags};
  const PageSize page = base_page();
  const std::uint64_t largest = devices_[smallest_]->traits().max_region_bytes;
  out.range = (flags & RDMAPIN_EXACT) != 0 ? wanted : wanted.whole_pages(page);
  out.piece_bytes = largest;
  if (wanted.size() <= largest) {
    // Rounding to pages must not push a request over the limit.
    if (out.range.size() > largest) out.range = wanted;
  } else if ((flags & RDMAPIN_SPLIT) == 0) {
    return {Refusal::Kind::too_large, -E2BIG, smallest_, wanted, rights};
  } else {
    // Pieces end on page boundaries, so that no page is pinned twice.
    if (largest < page.bytes()) out.range = wanted;
    out.piece_bytes = split_key_bytes(largest, out.page, page);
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
  return out.paging == Paging::pinned ? refuse_for_memlock(out, rights) : Refusal{};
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
  if (page_entries_on(*devices_[refusal.device], entry) > traits.max_page_entries) return false;
  if (refusal.code != -ENOMEM || traits.charge == MemlockCharge::none) return true;
  return usage.bytes <= physical_memory() &&
         (usage.bytes <= memlock_limit_ || usage.bytes <= own_memlock().effective_limit());
}

Refusal DeviceSet::register_region(const Entry& entry, std::size_t slot, rdmapin_keys& keys) {
  const InsideCall inside;
  const std::size_t index = slot / entry.pieces();
  Device& device = *devices_[index];
  const Region region = entry.region(slot % entry.pieces());
  const int code = device.register_region(region, keys);
  if (code == 0) {
    registrations_.fetch_add(1, std::memory_order_relaxed);
    return {};
  }
  const Usage besides{
      entry.pieces() - 1,
      saturating_multiply(entry.range().size(), std::max<std::uint64_t>(charged_, 1)) -
          region.range.size(),
      page_entries_on(device, entry) - device.page_entries_for(region)};
  return {Refusal::Kind::device, code, index,        region.range, region.rights, besides,
          region.page,           0,    region.paging};
}

Refusal DeviceSet::register_entry(Entry& entry, const JobRunner* runner, bool may_use_threads) {
  if (!entry.table) return register_region(entry, 0, entry.keys);
  auto& slots = entry.table->slots;
  std::mutex mutex;
  Refusal first;
  const auto job = [&](std::size_t slot) {
    const Refusal refusal = register_region(entry, slot, slots[slot].keys);
    slots[slot].registered = !refusal;
    const std::lock_guard lock{mutex};
    if (!first) first = refusal;
    return !refusal;
  };
  if (runner == nullptr) {
    for (std::size_t slot = 0; slot < slots.size() && job(slot);) ++slot;
  } else if (!(*runner)(slots.size(), may_use_threads, job) && !first) {
    first = {Refusal::Kind::cancelled, -ECANCELED};
  }
  entry.keys = slots[0].keys;
  for (const KeyTable::Slot& slot : slots) first.rolled_back += slot.registered ? 1 : 0;
  return first;
}

// A region whose deregistration failed before was announced then.
int DeviceSet::deregister_entry(Entry& entry, bool announce) {
  if (!entry.table) {
    return deregister(0, entry.region(0), entry.keys,
                      announce && entry.failed_deregistrations == 0);
  }
  int failure = 0;
  for (std::size_t index = entry.table->slots.size(); index-- > 0;) {
    KeyTable::Slot& slot = entry.table->slots[index];
    if (!slot.registered) continue;
    const int code = deregister(index / entry.pieces(), entry.region(index % entry.pieces()),
                                slot.keys, announce && !std::exchange(slot.announced, true));
    slot.registered = code != 0;
    if (failure == 0) failure = code;
  }
  return failure;
}

int DeviceSet::deregister(std::size_t device, const Region& region, const rdmapin_keys& keys,
                          bool announce) {
  const InsideCall inside;
  std::unique_lock lock{callback_mutex_};
  const rdmapin_deregister_fn callback = callback_;
  void* const user = callback_user_;
  lock.unlock();
  if (announce && callback != nullptr) {
    const rdmapin_segment segment{region.range.pointer(), region.range.size(), keys.remote_base,
                                  keys};
    // The key goes whatever the callback does.
    foreign_call([&] {
      callback(user, device, &segment);
      return 0;
    });
  }
  const int code = devices_[device]->deregister_region(region, keys);
  if (code == 0) ++all_deregistrations;
  (code == 0 ? deregistrations_ : failed_deregistrations_).fetch_add(1, std::memory_order_relaxed);
  return code;
}

int DeviceSet::prefetch(const Entry& entry, Range range, std::uint32_t flags) const {
  if (entry.paging == Paging::pinned) return 0;
  for (std::size_t device = 0; device < size(); ++device) {
    for (Range rest = range; !rest.empty();) {
      const rdmapin_segment part = entry.segment(device, rest);
      if (const int code =
              devices_[device]->prefetch(part.keys, Range::of(part.addr, part.length), flags))
        return code;
      rest.begin += part.length;
    }
  }
  return 0;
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
