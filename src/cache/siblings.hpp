#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

namespace rdmapin::core {

class Cache;

// The caches of this process whose devices any thread may call. One cache's idle pins can use up
// the locked-memory limit or a shared device, so another that is refused asks them for room.
class Siblings {
 public:
  static Siblings& of_process();

  void add(Cache& cache);
  // Waits for visitors to leave.
  void remove(Cache& cache);

  // Calls `visit`, with no lock held, until it returns true.
  bool any_of(const std::function<bool(Cache&)>& visit);

 private:
  std::mutex mutex_;
  std::condition_variable visit_ended_;
  std::map<Cache*, std::uint32_t> visitors_;
};

}  // namespace rdmapin::core
