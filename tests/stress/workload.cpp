#include "stress/workload.hpp"

#include <cerrno>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "support/outcome.hpp"

namespace rdmapin::test {
namespace {

constexpr std::size_t kMostPages = 24;
constexpr std::size_t kLargestRequest = 48 << 10;
constexpr std::size_t kMostHandedOver = 4;
constexpr const char* kSmallLimits = "max_regions=24,max_bytes=768K,";

void require_moved(int result) {
  if (result != 0) throw std::system_error{-result, std::generic_category(), "a leased key"};
}

bool same(Memory memory, const std::vector<std::byte>& bytes) {
  return std::memcmp(memory.data(), bytes.data(), memory.size()) == 0;
}

}  // namespace

Workload::Workload(rdmapin_device* device, const std::string& settings)
    : narrow_device(device, {.max_region_bytes = pages(4)}),
      whole(device, (kSmallLimits + settings).c_str()),
      split(narrow_device.get(), (kSmallLimits + settings).c_str()) {
  std::string why_not;
  mover = transfer::open_mover(device, &why_not);
  if (!mover) throw std::runtime_error{why_not};
}

void Workload::empty() {
  handed_over.clear();
  for (Slot& slot : slots) slot.buffer.drop();
  must(rdmapin_flush(whole.get()));
  must(rdmapin_flush(split.get()));
}

void Worker::step(Watchdog& watchdog, std::size_t lane) {
  struct Operation {
    std::size_t percent;
    const char* name;
    void (Worker::*run)();
  };
  static constexpr std::array kOperations{
      Operation{56, "reading through a lease", &Worker::read},
      Operation{12, "writing through a lease", &Worker::write},
      Operation{8, "reading through a batch", &Worker::read_batch},
      Operation{20, "changing memory", &Worker::change_memory},
      Operation{4, "dropping entries", &Worker::drop_entries}};
  std::size_t roll = below(100);
  const Operation* chosen = kOperations.data();
  for (; roll >= chosen->percent; ++chosen) roll -= chosen->percent;
  watchdog.begin(lane, chosen->name);
  (this->*chosen->run)();
}

Memory Worker::part_of(Memory memory, std::size_t unit) {
  const std::size_t units = memory.size() / unit;
  const std::size_t first = below(units);
  return memory.subspan(first * unit, (1 + below(units - first)) * unit);
}

// Often the same range, so that there are hits.
Memory Worker::request_in(const Buffer& buffer) {
  const Memory part = below(4) == 0 ? part_of(buffer.all(), sizeof(std::uint64_t)) : buffer.all();
  return part.first(std::min(part.size(), kLargestRequest));
}

std::uint32_t Worker::flags_for(const Cache& cache, std::uint32_t rights) {
  if (&cache == &shared_.split || below(8) == 0) rights |= RDMAPIN_SPLIT;
  if (below(16) == 0) rights |= RDMAPIN_EXACT;
  return rights;
}

void Worker::judge(bool fresh) {
  shared_.transfers.add();
  if (!fresh) shared_.stale.add();
}

bool Worker::fresh_for_reading(const Lease& lease, Memory memory) {
  bytes_.assign(memory.size(), std::byte{});
  Memory rest = bytes_;
  for (const rdmapin_segment& segment : lease.segments()) {
    require_moved(shared_.mover->read(segment, rest.first(segment.length)));
    rest = rest.subspan(segment.length);
  }
  return same(memory, bytes_);
}

// A lease that is handed over may outlive its memory and its thread.
void Worker::finish(Lease lease) {
  if (below(8) != 0) return;
  std::optional<Lease> oldest;
  const std::lock_guard lock{shared_.handed_over_mutex};
  shared_.handed_over.push_back(std::move(lease));
  if (shared_.handed_over.size() <= kMostHandedOver) return;
  oldest.emplace(std::move(shared_.handed_over.front()));
  shared_.handed_over.pop_front();
}

void Worker::read() {
  Workload::Slot& slot = any_slot();
  const std::shared_lock lock{slot.mutex, std::try_to_lock};
  if (!lock || slot.buffer.all().empty()) return;
  const Cache& cache = any_cache();
  const Memory memory = request_in(slot.buffer);
  std::uint32_t flags = flags_for(cache, RDMAPIN_REMOTE_READ);
  const bool cached_only = (flags & RDMAPIN_EXACT) == 0 && below(8) == 0;
  if (cached_only) flags |= RDMAPIN_CACHED_ONLY;

  rdmapin_lease granted{};
  const int result = rdmapin_acquire(cache.get(), memory.data(), memory.size(), flags, &granted);
  shared_.operations.add();
  if (cached_only && result == -ENOENT) return;
  must(result);
  Lease lease{granted};
  judge(fresh_for_reading(lease, memory));
  finish(std::move(lease));
}

void Worker::write() {
  Workload::Slot& slot = any_slot();
  const std::unique_lock lock{slot.mutex, std::try_to_lock};
  if (!lock || slot.buffer.all().empty()) return;
  const Cache& cache = any_cache();
  const Memory memory = request_in(slot.buffer);
  Lease lease = cache.acquire(memory, flags_for(cache, RDMAPIN_REMOTE_WRITE));
  shared_.operations.add();

  bytes_.resize(memory.size());
  stamp(bytes_);
  Memory rest = bytes_;
  for (const rdmapin_segment& segment : lease.segments()) {
    require_moved(shared_.mover->write(segment, rest.first(segment.length)));
    rest = rest.subspan(segment.length);
  }
  judge(same(memory, bytes_));
  finish(std::move(lease));
}

void Worker::read_batch() {
  constexpr std::size_t kMost = 4;
  const Cache& cache = any_cache();
  std::vector<std::shared_lock<std::shared_mutex>> locks;
  std::vector<Memory> parts;
  std::vector<rdmapin_request> requests;
  for (auto& slot : std::span{shared_.slots}.subspan(below(shared_.slots.size() - kMost), kMost)) {
    if (!locks.emplace_back(slot.mutex, std::try_to_lock) || slot.buffer.all().empty()) continue;
    const Memory part = parts.emplace_back(request_in(slot.buffer));
    requests.push_back({part.data(), part.size(), flags_for(cache, RDMAPIN_REMOTE_READ)});
  }
  if (requests.empty()) return;

  std::array<rdmapin_lease, kMost> granted{};
  must(rdmapin_acquire_batch(cache.get(), requests.data(), requests.size(), granted.data()));
  shared_.operations.add();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Lease lease{granted.at(i)};
    judge(fresh_for_reading(lease, parts[i]));
    granted.at(i) = std::exchange(*lease.get(), {});
  }
  must(rdmapin_release_batch(granted.data(), parts.size()));
}

void Worker::change_memory() {
  Workload::Slot& slot = any_slot();
  const std::unique_lock lock{slot.mutex, std::try_to_lock};
  if (!lock) return;
  shared_.operations.add();
  Buffer& buffer = slot.buffer;
  const std::size_t length = pages(1 + below(kMostPages));
  switch (below(buffer.mapped() ? 7 : 3)) {
    case 0:
    case 1:
      return buffer.map(length);
    case 2:
      return buffer.allocate(64 + below(2 * length));
    case 3:
      return buffer.remap(length);
    case 4:
      // Not a part: mremap refuses a buffer that is several mappings.
      return buffer.map_over(buffer.all());
    default:
      return buffer.advise(part_of(buffer.all(), pages(1)),
                           below(4) == 0 ? MADV_FREE : MADV_DONTNEED);
  }
}

// With no lock held, so that it meets other threads' uses and changes of the same memory.
void Worker::drop_entries() {
  Workload::Slot& slot = any_slot();
  std::shared_lock lock{slot.mutex, std::try_to_lock};
  if (!lock || slot.buffer.all().empty()) return;
  const Memory memory = request_in(slot.buffer);
  lock.unlock();
  shared_.operations.add();
  const Cache& cache = any_cache();
  const std::size_t roll = below(16);
  if (roll == 0) return must(rdmapin_flush(cache.get()));
  if (roll < 3) return must(rdmapin_progress(cache.get()));
  if (roll < 9) return must(cache.invalidate(memory));
  if (const int result = cache.revoke(memory); result != -EBUSY) must(result);
}

}  // namespace rdmapin::test
