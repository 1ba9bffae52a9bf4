#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

#include "os/descriptor.hpp"
#include "os/userfaultfd.hpp"

namespace rdmapin::core {

// Odd while an event is being read and handled. The unmapping thread runs on as soon as its event
// is read, so a lookup must not trust the cache until this is even again. It is process-wide,
// like the watcher, and has a cache line to itself because every hit reads it.
struct alignas(64) EventPhase {
  std::atomic<std::uint64_t> value{0};
};
inline constinit EventPhase event_phase;

inline bool handling_event() {
  return (event_phase.value.load(std::memory_order_acquire) & 1) != 0;
}

// Returns once every event that was read before the call has been handled.
void await_handled_events();

// Owns the userfaultfd and the thread that reads it. Threads that unmap memory wait for that
// thread, perhaps holding the allocator's lock, so neither it nor its handler may allocate, free,
// or take a lock that is held across an allocation or a device call.
class EventReader {
 public:
  using Handler = std::function<void(const Userfaultfd::Event&)>;

  // A source that forked children close.
  static Userfaultfd open_source();

  // Throws if the thread cannot start.
  EventReader(Userfaultfd source, Handler handler);
  EventReader(const EventReader&) = delete;
  EventReader& operator=(const EventReader&) = delete;
  ~EventReader();

  const Userfaultfd& source() const { return source_; }

  // Whether settle() can be relied on with this kernel.
  bool can_settle() const { return can_settle_; }

  // True once every unmap that began before the call has been handled. False after a bounded wait.
  [[gnu::always_inline]] bool settle() { return source_.quiet() ? settled() : settle_slowly(); }

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void handle_next_event();
  void restart();
  void signal() const;
  bool settled() {
    if (unsettled_since_.load(std::memory_order_relaxed) != Clock::time_point{}) {
      unsettled_since_ = Clock::time_point{};
    }
    if (handling_event()) await_handled_events();
    return true;
  }
  bool settle_slowly();
  bool passes_self_test();

  Userfaultfd source_;
  Descriptor wake_;
  Handler handler_;
  bool can_settle_ = false;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> self_testing_{true};
  std::atomic<bool> saw_event_coming_{false};
  std::atomic<Clock::time_point> unsettled_since_{};
  std::thread thread_;
};

}  // namespace rdmapin::core
