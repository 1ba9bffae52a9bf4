#include "cache/siblings.hpp"

#include "os/process.hpp"

namespace rdmapin::core {

Siblings& Siblings::of_process() { return per_process<Siblings>(); }

void Siblings::add(Cache& cache) {
  const std::lock_guard lock{mutex_};
  visitors_.emplace(&cache, 0);
}

void Siblings::remove(Cache& cache) {
  std::unique_lock lock{mutex_};
  const auto found = visitors_.find(&cache);
  if (found == visitors_.end()) return;
  visit_ended_.wait(lock, [&] { return found->second == 0; });
  visitors_.erase(found);
}

bool Siblings::any_of(const std::function<bool(Cache&)>& visit) {
  std::unique_lock lock{mutex_};
  for (auto& [cache, visitors] : visitors_) {
    ++visitors;
    lock.unlock();
    const bool done = visit(*cache);
    lock.lock();
    if (--visitors == 0) visit_ended_.notify_all();
    if (done) return true;
  }
  return false;
}

}  // namespace rdmapin::core
