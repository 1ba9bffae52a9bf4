#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/range.hpp"

namespace rdmapin::core {

// An owned mapping that nothing has touched yet, or the negative errno of the failure to make one.
// A forked child does not inherit it, so the parent's pages are never copied or replaced.
class AddressSpace {
 public:
  AddressSpace() = default;
  AddressSpace(AddressSpace&& other) noexcept { swap(other); }
  AddressSpace& operator=(AddressSpace&& other) noexcept {
    swap(other);
    return *this;
  }
  ~AddressSpace();

  // `bytes` is a multiple of the page, and the range starts on one. A reservation has no access.
  static AddressSpace reserve(std::uint64_t bytes, PageSize page);
  // On transparent huge pages if `page` is above the base page, and never otherwise.
  static AddressSpace ordinary(std::uint64_t bytes, PageSize page);
  // From the huge-page pool: through a nameless file in `mount`, unless that is empty.
  static AddressSpace from_pool(std::uint64_t bytes, PageSize page, const std::string& mount);

  explicit operator bool() const { return !whole_.empty(); }
  int error() const { return error_; }
  Range range() const { return usable_; }

  void hide_from_children() const;
  // Leaves the addresses as they are, for good.
  void abandon() { whole_ = {}; }

 private:
  static AddressSpace map(std::uint64_t bytes, int protection, int flags, int fd);
  static AddressSpace failed(int error);
  void swap(AddressSpace& other) noexcept {
    std::swap(whole_, other.whole_);
    std::swap(usable_, other.usable_);
    std::swap(error_, other.error_);
  }

  Range whole_;  // with the guards around it
  Range usable_;
  int error_ = 0;
};

// The page size of the hugetlbfs that holds the folder, or 0 if none does.
std::uint64_t hugetlbfs_page_size(const std::string& folder);

}  // namespace rdmapin::core
