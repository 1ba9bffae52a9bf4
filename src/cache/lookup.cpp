// Every hit that try_hit leaves: other levels, and overlapping and split entries.
#include <cerrno>

#include "cache/hit.hpp"

namespace rdmapin::core {

Reader* Cache::own_reader() {
  if (Reader* reader = readers_[kMostThreads + thread_number]) return reader;
  if (thread_number == 0) return assign_thread_number() ? own_reader() : nullptr;
  Reader* const reader = Reader::make(stamp_count_).release();
  const Lock lock{mutex_};
  all_readers_.push(*reader);
  ++reader_count_;
  if (can_fence_) readers_[thread_number] = reader;
  return readers_[kMostThreads + thread_number] = reader;
}

bool Cache::serves(const Entry& entry, Range wanted, std::uint32_t flags) {
  if (!entry.range().covers(wanted) || !entry.rights.serves(Rights{flags})) return false;
  if (entry.pieces() == 1 || (flags & RDMAPIN_SPLIT) != 0) return true;
  return entry.piece(entry.piece_at(wanted.begin)).covers(wanted);
}

// Under the lock, where the index gives no false negatives.
bool Cache::kept(Range wanted, std::uint32_t flags) const {
  return index_.any_near(wanted.begin, wanted.size(),
                         [&](const Entry& entry) { return serves(entry, wanted, flags); });
}

Cache::Found Cache::look_up(Reader& reader, Range wanted, std::uint32_t flags, rdmapin_lease& out,
                            Settled& settled) {
  if (watcher_ != nullptr && handling_event()) await_handled_events();
  Hold& hold = reader.free_hold();
  Found found = Found::no;
  index_.any_near(wanted.begin, wanted.size(), [&](const Entry& entry) {
    if (!entry.range().covers(wanted)) return false;
    const std::uint64_t token = token_for(entry.summary, reader.ticket());
    if (can_fence_) {
      hold.store(token, std::memory_order_release);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    } else {
      hold.store(token);
    }
    bool usable = entry.phase == Entry::Phase::live;
    // Even for an entry that lacks a right: an upgrade carries its rights over only if it is fresh.
    if (usable && entry.must_settle && !settled_stack.covers(wanted)) {
      usable = settle_once(settled) && entry.phase == Entry::Phase::live;
      if (settled == Settled::no) found = Found::unsettled;
    }
    if (!usable || !serves(entry, wanted, flags)) {
      hold.store(0, std::memory_order_release);
      return false;
    }
    fill(out, entry, wanted, hold, token);
    reader.note_level(wanted.size(), entry);
    reader.count_hit(entry.summary, clock_.load(std::memory_order_relaxed), reader.ticket());
    found = Found::yes;
    return true;
  });
  return found;
}

Refusal Cache::acquire(Range wanted, std::uint32_t flags, rdmapin_lease& out, Settled& settled) {
  Reader* const reader = own_reader();
  if (reader == nullptr) return {Refusal::Kind::too_many_threads, -EAGAIN};
  const bool exact = (flags & RDMAPIN_EXACT) != 0;
  for (;;) {
    const Found found = exact ? Found::no : look_up(*reader, wanted, flags, out, settled);
    if (found == Found::yes) return {};
    if ((flags & RDMAPIN_CACHED_ONLY) != 0) {
      const Lock lock{mutex_};
      if (exact || found == Found::unsettled || !kept(wanted, flags)) {
        return {Refusal::Kind::not_cached, -ENOENT};
      }
    } else if (const auto outcome = miss(*reader, wanted, flags, found, settled, out)) {
      return *outcome;
    }
  }
}

}  // namespace rdmapin::core
