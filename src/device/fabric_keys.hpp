#pragma once

#include <cstdint>
#include <optional>
#include <set>

namespace rdmapin::core {

// The keys that an application chooses. They go round, so that a peer's old key stays dead for as
// long as the range allows.
class FabricKeys {
 public:
  FabricKeys(std::uint64_t first, std::uint64_t count) : first_(first), count_(count) {}

  std::uint64_t count() const { return count_; }

  std::optional<std::uint64_t> take() {
    while (taken_.size() < count_) {
      const std::uint64_t key = first_ + next_;
      next_ = (next_ + 1) % count_;
      if (taken_.insert(key).second) return key;
    }
    return std::nullopt;
  }

  void give_back(std::uint64_t key) { taken_.erase(key); }

 private:
  std::uint64_t first_, count_;
  std::uint64_t next_ = 0;
  std::set<std::uint64_t> taken_;
};

}  // namespace rdmapin::core
