// rdmapin try: the whole life of a registration, on this host.
#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include "base/units.hpp"
#include "cli/buffer.hpp"
#include "cli/command.hpp"
#include "cli/verify.hpp"

namespace rdmapin::cli {
namespace {

using Clock = std::chrono::steady_clock;
using core::format_size;

constexpr std::uint32_t kFlags = RDMAPIN_REMOTE_READ | RDMAPIN_REMOTE_WRITE | RDMAPIN_SPLIT;
constexpr int kHitRounds = 9;
constexpr int kHitsPerRound = 1000;

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

std::uint64_t count_keys(const Lease& lease, std::uint64_t size) {
  std::uint64_t keys = 0;
  for (std::uint64_t offset = 0; offset < size; ++keys) {
    offset += value_of(lease.segment(offset)).length;
  }
  return keys;
}

void report_pages(const Buffer& buffer, Report& report) {
  const std::uint64_t size = buffer.bytes().size();
  const GrantedPages granted = buffer.granted();
  const std::uint64_t entries = core::divide_up(size, granted.page_size);
  std::string text = fmt::format("{} on {} of {}", format_size(size),
                                 counted(entries, "page", "pages"), format_size(granted.page_size));
  if (granted.reserved) text += " (reserved huge pages)";
  if (buffer.asked_for_transparent()) {
    text += fmt::format(" (transparent huge pages: {}% granted)", granted.transparent_percent);
  }
  report.line("memory", text);
  report.set("/page_size", granted.page_size);
  report.set("/page_entries", entries);
}

Lease miss(Cache& cache, const Buffer& buffer, Report& report) {
  const auto memory = buffer.bytes();
  // Faults would inflate the miss. But a size beyond the cache's budget may also be beyond the
  // locked-memory limit, and is better refused untouched.
  const bool resident = memory.size() <= value_of(cache.stats()).max_bytes && buffer.fault_in();

  const auto start = Clock::now();
  Lease lease = value_of(cache.acquire(memory, kFlags));
  const double elapsed = nanoseconds_since(start);

  report_pages(buffer, report);
  const std::uint64_t keys = count_keys(lease, memory.size());
  report.line("miss",
              fmt::format("{} to {}register it under {}", format_duration(elapsed),
                          resident ? "" : "fault it in and ", counted(keys, "key", "keys")));
  report.set("/keys", keys);
  report.set("/miss_ns", static_cast<std::uint64_t>(elapsed));
  report.set("/miss_includes_faults", !resident);
  return lease;
}

// The best round, since the others were interrupted.
double time_hits(Cache& cache, std::span<std::byte> memory) {
  double best = HUGE_VAL;
  for (int round = 0; round < kHitRounds; ++round) {
    const auto start = Clock::now();
    for (int hit = 0; hit < kHitsPerRound; ++hit) {
      require(cache.acquire(memory, kFlags | RDMAPIN_CACHED_ONLY));
    }
    best = std::min(best, nanoseconds_since(start) / kHitsPerRound);
  }
  return best;
}

// Called with the first lease still held, so that a buffer over the cache's budget is not evicted.
void hit(Cache& cache, std::span<std::byte> memory, Report& report) {
  const Stats stats = value_of(cache.stats());
  const bool cached = stats.uncached == 0;
  report.set("/watch", std::string(stats.watch));
  report.set("/cached", cached);
  if (!cached) {
    report.line("hit", fmt::format("none, uncached: {}", stats.uncached_reason));
    report.set("/hit_ns", nullptr);
    report.set("/uncached_reason", std::string(stats.uncached_reason));
    return;
  }
  const double each = time_hits(cache, memory);
  report.line("hit", fmt::format("{} to acquire and release it again (watch={})",
                                 format_duration(each), stats.watch));
  report.set("/hit_ns", std::round(each * 10) / 10);
}

void report_release(const Stats& stats, Report& report) {
  report.line("released",
              fmt::format("{}, {}, {}; {} still pinned", counted(stats.misses, "miss", "misses"),
                          counted(stats.hits, "hit", "hits"),
                          counted(stats.registrations, "registration", "registrations"),
                          format_size(stats.pinned_bytes)));
  report.set("/stats/hits", stats.hits);
  report.set("/stats/misses", stats.misses);
  report.set("/stats/uncached", stats.uncached);
  report.set("/stats/registrations", stats.registrations);
  report.set("/stats/deregistrations", stats.deregistrations);
  report.set("/stats/pinned_bytes", stats.pinned_bytes);
}

ExitCode run_try(const Arguments& arguments, Report& report) {
  // The fixed fields are there however far the run gets.
  report.set("/device", arguments.at("--device"));
  report.set("/bytes", nullptr);
  report.set("/verified", false);
  report.set("/page_size", nullptr);
  report.set("/page_entries", nullptr);

  const std::uint64_t size = size_argument(arguments, "--size");
  report.set("/bytes", size);
  const Pages pages = parse_pages(arguments.at("--pages"));

  const Device device = value_of(Device::open(arguments.at("--device").c_str()));
  const std::string name = value_of(device.info()).name;
  report.line("device", name);
  report.set("/device", name);
  Cache cache = value_of(Cache::create(device));

  // The mover pins its queues first, so that a refusal of the buffer has them in its numbers.
  std::string why_not;
  const auto mover = transfer::open_mover(device.get(), &why_not);
  const Buffer buffer(size, pages);

  Lease lease = miss(cache, buffer, report);
  hit(cache, buffer.bytes(), report);
  if (!mover) {
    throw failure(core::Cause::unknown,
                  "the memory is registered, but no data can be moved: " + why_not,
                  "check the port with ibv_devinfo and the limit with 'ulimit -l', or choose "
                  "another --device");
  }
  verify_both_ways(*mover, lease, buffer.bytes());
  report.line("verified", fmt::format("every byte, both ways, by {}", mover->method()));
  report.set("/verified", true);

  require(lease.release());
  require(cache.flush());
  report_release(value_of(cache.stats()), report);
  return ExitCode::success;
}

}  // namespace

Subcommand try_subcommand() {
  return {.name = "try",
          .summary = "Register memory, move data through its keys, and time a miss and a hit",
          .options = {{"--size", "SIZE", "1M", "Bytes to register, such as 64K or 5G"},
                      {"--device", "NAME", "auto", "auto, verbs, verbs:NAME or io_uring"},
                      {"--pages", "KIND", "auto", "auto, 4k, thp, 2m or 1g"}},
          .run = run_try};
}

}  // namespace rdmapin::cli
