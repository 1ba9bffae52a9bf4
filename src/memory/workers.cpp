#include "memory/workers.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "base/units.hpp"
#include "device/foreign_call.hpp"
#include "os/threads.hpp"

namespace rdmapin::core {
namespace {

// Jobs, and the threads that help the caller with them.
class Crew {
 public:
  Crew(std::size_t count, const std::function<bool(std::size_t)>& job) : count_(count), job_(job) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    stop();
    join();
  }

  // Returns how many started.
  std::size_t hire(std::size_t helpers) {
    // They wait for each other: mapping a stack would queue behind every fault in progress.
    const std::lock_guard gate{mutex_};
    try {
      threads_.reserve(helpers);
      while (threads_.size() < helpers) {
        threads_.push_back(start_quiet_thread("rdmapin-arena", [this] { help(); }));
      }
    } catch (const std::exception&) {
      return threads_.size();
    }
    return helpers;
  }

  bool run_next() {
    const std::size_t number = next_++;
    if (stopped_ || number >= count_) return false;
    if (!job_(number)) {
      stop();
      return false;
    }
    ++done_;
    return true;
  }

  void stop() { stopped_ = true; }
  std::size_t done() const { return done_; }

  void finish() {
    join();
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  void help() {
    { const std::lock_guard gate{mutex_}; }
    try {
      while (run_next()) {
      }
    } catch (const std::exception&) {
      stop();
      const std::lock_guard lock{mutex_};
      thrown_ = std::current_exception();
    }
  }

  void join() {
    for (std::thread& thread : threads_) thread.join();
    threads_.clear();
  }

  const std::size_t count_;
  const std::function<bool(std::size_t)>& job_;
  std::atomic<std::size_t> next_{0};
  std::atomic<std::size_t> done_{0};
  std::atomic<bool> stopped_{false};
  std::mutex mutex_;
  std::exception_ptr thrown_;
  std::vector<std::thread> threads_;
};

std::size_t usable_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return std::thread::hardware_concurrency();
  }
  return static_cast<std::size_t>(CPU_COUNT(&allowed));
}

}  // namespace

std::size_t Workers::threads_for(std::uint64_t bytes) const {
  constexpr std::uint64_t kBytesWorthAThread = 32 * kMiB;
  constexpr std::size_t kMostUseful = 16;
  if (threads_ != 0) return threads_;
  return std::min({usable_processors(), bytes / kBytesWorthAThread, kMostUseful});
}

Workers::Outcome Workers::run(std::uint32_t step, std::uint64_t bytes, std::size_t count,
                              bool may_use_threads,
                              const std::function<bool(std::size_t)>& job) const {
  const auto cancels = [&](std::size_t done) {
    const std::uint64_t so_far = done == count ? bytes : bytes / count * done;
    return progress_ != nullptr &&
           foreign_call([&] { return progress_(user_, step, so_far, bytes) != 0 ? -1 : 0; }) != 0;
  };
  if (cancels(0)) return {true};

  Crew crew{count, job};
  const std::size_t wanted = may_use_threads ? std::min(threads_for(bytes), count) : 1;
  Outcome outcome{false,
                  static_cast<unsigned>(1 + crew.hire(std::max<std::size_t>(wanted, 1) - 1))};
  while (!outcome.cancelled && crew.run_next()) {
    const std::size_t done = crew.done();
    outcome.cancelled = done < count && cancels(done);
  }
  if (outcome.cancelled) crew.stop();
  crew.finish();
  if (!outcome.cancelled && crew.done() == count) outcome.cancelled = cancels(count);
  return outcome;
}

}  // namespace rdmapin::core
