#pragma once

#include "cache/cache.hpp"

namespace rdmapin::core {

inline Cache::Hit Cache::try_hit(const void* addr, std::uint64_t length, std::uint32_t flags,
                                 rdmapin_lease& out) {
  Reader* const reader = readers_[thread_number];
  if (reader == nullptr || handling_event()) [[unlikely]] {
    return Hit::no;
  }
  const auto start = reinterpret_cast<std::uint64_t>(addr);
  const Entry* const entry = index_.first_covering(start, length, reader->likely_level);
  const std::uint64_t ticket = reader->ticket();
  Hold& hold = reader->hold_for(ticket);
  if (entry == nullptr || hold.load(std::memory_order_acquire) != 0) [[unlikely]] {
    return Hit::no;
  }

  const std::uint64_t token = token_for(*entry, ticket);
  hold.store(token, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  // Sign extension makes the entry deny a demand that carried out of 32 bits.
  const auto denies = static_cast<std::uint64_t>(
      std::int64_t{entry->hot().quick_denies.load(std::memory_order_acquire)});
  const Range range = entry->range();
  if ((denies & demand_of(flags)) != 0 || range.begin > start || range.end < start + length)
      [[unlikely]] {
    hold.store(0, std::memory_order_release);
    return Hit::no;
  }

  out.first.addr = reinterpret_cast<void*>(start);
  out.first.length = length;
  out.first.remote_addr = entry->hot().keys.remote_base + (start - range.begin);
  out.first.keys = entry->hot().keys;
  out.opaque[kHoldWord] = reinterpret_cast<std::uint64_t>(&hold);
  out.opaque[kTokenWord] = token;
  if ((denies & Entry::kSettleFirst) != 0) [[unlikely]] {
    return Hit::unconfirmed;
  }
  reader->count_hit(*entry, clock_.load(std::memory_order_relaxed), ticket);
  return Hit::yes;
}

inline bool Cache::settle_once(Settled& settled) {
  if (settled == Settled::not_asked) settled = watcher_->settle() ? Settled::yes : Settled::no;
  return settled == Settled::yes;
}

inline bool Cache::confirm(const rdmapin_lease& lease, Settled& settled) {
  const Entry& entry = *entry_of(lease.opaque[kTokenWord]);
  if (!settle_once(settled) || entry.hot().quick_denies == Entry::kDeniesAll) [[unlikely]] {
    hold_of(lease)->store(0, std::memory_order_release);
    return false;
  }
  Reader& reader = *readers_[thread_number];
  reader.count_hit(entry, clock_.load(std::memory_order_relaxed), reader.ticket());
  return true;
}

}  // namespace rdmapin::core
