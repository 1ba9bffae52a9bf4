// The memory that a cache takes for each entry.
#include "harness/memory.hpp"
#include "harness/outcome.hpp"
#include "harness/worker.hpp"
#include "workloads/workloads.hpp"

namespace rdmapin::bench {
namespace {

// Measured once a process: a second cache would reuse the memory that the first one freed.
double bytes_per_entry(const Worker& worker) {
  const Layout layout{100'000, page_size()};
  need_lockable(layout.pinned());
  const Mapping memory(layout.span());
  layout.touch(memory.data());
  const std::vector<std::uint32_t> offsets = layout.offsets();
  Device device(layout.entries + kSpareRegions);

  // From before the cache exists, and through a hit on each entry, so that tables count too.
  const auto before = static_cast<double>(resident_anonymous_bytes());
  const auto contender = worker.open(device, layout.entries + kSpareRegions);
  const std::uint64_t registered = device.registrations();
  contender->use({memory.data(), offsets, layout.entry_bytes});
  contender->use({memory.data(), offsets, layout.entry_bytes});
  require(device.registrations() == registered + layout.entries, "not every entry was kept");
  return (static_cast<double>(resident_anonymous_bytes()) - before) /
         static_cast<double>(layout.entries);
}

}  // namespace

std::vector<Row> footprint_rows() {
  return {
      {"memory/100000",
       "bytes",
       {"fast", "ucx"},
       {{.subject = "fast", .wording = "at most 256 bytes an entry", .offset = 256}},
       [](Worker& worker) { Worker::serve([bytes = bytes_per_entry(worker)] { return bytes; }); }}};
}

}  // namespace rdmapin::bench
