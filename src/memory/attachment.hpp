#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "memory/arena.hpp"
#include "memory/workers.hpp"

namespace rdmapin::core {

// A range that is declared stable in a cache, and registered on all of its devices.
class Attachment {
 public:
  static Result<std::unique_ptr<Attachment>> make(Cache& cache, const Region& region,
                                                  const Workers& workers,
                                                  const Explainer& explainer);

  // It may fail and yet have ended: the cache then has a key that a device would not drop.
  std::optional<Error> end();
  bool ended() const { return leased_entry(lease_) == nullptr; }

  // These stay right while another thread ends it.
  rdmapin_segment segment(std::size_t device, Range wanted) const;
  std::size_t devices() const { return segments_.size() / keys_; }
  std::size_t keys() const { return keys_; }
  std::uint64_t page_entries() const { return page_entries_; }
  bool model() const { return model_; }

 private:
  Attachment(Cache& cache, Range range) : cache_(cache), range_(range) {}
  void copy_keys();

  Cache& cache_;
  Range range_;
  rdmapin_lease lease_{};
  std::vector<rdmapin_segment> segments_;  // by device, then by address
  std::size_t keys_ = 0;
  std::uint64_t page_entries_ = 0;
  bool model_ = false;
};

}  // namespace rdmapin::core
