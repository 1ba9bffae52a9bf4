// Registering an entry, and trying again after making room.
#include <cerrno>
#include <thread>

#include "cache/miss.hpp"
#include "cache/siblings.hpp"
#include "os/backing_pages.hpp"

namespace rdmapin::core {

Refusal Cache::register_once(Miss& miss) {
  Entry& entry = *miss.entry;
  Refusal refusal = devices_.register_entry(entry, miss.runner, janitor_.has_value());
  if (!refusal || !entry.table) return refusal;
  // All or nothing. If even the rollback fails, abandon hands the rest to the janitor.
  if (devices_.deregister_entry(entry, false) != 0) miss.unusable = true;
  return refusal;
}

Refusal Cache::register_with_retries(Miss& miss) {
  Entry& entry = *miss.entry;
  const Rights asked{miss.flags};
  if (miss.unusable) return {Refusal::Kind::device, -EFAULT, 0, entry.range(), asked};
  if (!miss.resident()) {
    Lock lock{mutex_};
    keep_within_budget(lock, entry.range().size());
  }
  // The room asked for doubles, so everything idle is gone long before this. After that, only
  // other threads' new entries could keep a hopeless request going.
  constexpr int kMostRounds = 48;
  int rounds = 0;
  for (Usage wanted_room = entry.usage();;) {
    const std::uint64_t deregistrations = DeviceSet::deregistrations_in_process();
    const Refusal refusal = register_once(miss);
    if (!refusal || miss.unusable) return refusal;
    if (!devices_.could_ever_fit(refusal, entry)) {
      // Rights that nobody asked for must not fail the call, as they would on read-only memory.
      if (entry.rights == asked || refusal.shortage()) return refusal;
      // After libibverbs' fork protection has cut a huge page, a retry succeeds with no protection.
      if (refusal.code == -EINVAL && measure_backing(entry.range()).reserved) return refusal;
      const Lock lock{mutex_};
      entry.rights = asked;
      continue;
    }
    const Device& device = devices_[refusal.device];
    const auto sibling_sheds = [&](Cache& other) {
      return &other != this && other.devices_.competes_with(device) && other.shed(wanted_room);
    };
    if (rounds == kMostRounds) return refusal;
    if (shed(wanted_room) || Siblings::of_process().any_of(sibling_sheds)) {
      if (wanted_room.bytes < kUnlimited / 2) wanted_room += Usage{wanted_room};
      ++rounds;
    } else if (refusal.code == -ENOMEM && miss.may_wait_for(device)) {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
    } else {
      // Another thread may have dropped the last idle entries between the refusal and our look.

      if (DeviceSet::deregistrations_in_process() == deregistrations + refusal.rolled_back)
        return refusal;
      ++rounds;
    }
  }
}

}  // namespace rdmapin::core
