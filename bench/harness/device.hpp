#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

struct io_uring;

namespace rdmapin::bench {

// The device under every contender: io_uring fixed buffers, over as many rings as it takes.
class Device {
 public:
  static constexpr std::size_t kLargestRegion = std::size_t{1} << 30;  // io_uring's

  explicit Device(std::size_t slots);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  // Both return 0 or a negative errno, from any thread.
  int add(void* address, std::size_t length, std::uint64_t& key);
  int remove(std::uint64_t key);

  std::uint64_t registrations() const { return registrations_; }
  std::uint64_t deregistrations() const { return deregistrations_; }
  // The most regions at once since the last call.
  std::size_t take_peak();

 private:
  int set_slot(std::uint64_t key, void* address, std::size_t length);
  void free_slot(std::uint64_t key);

  std::vector<io_uring> rings_;
  std::size_t slots_;
  std::mutex mutex_;
  std::size_t peak_ = 0;                  // guarded by mutex_
  std::vector<std::uint64_t> free_keys_;  // guarded by mutex_
  std::atomic<std::uint64_t> registrations_{0};
  std::atomic<std::uint64_t> deregistrations_{0};
};

}  // namespace rdmapin::bench
