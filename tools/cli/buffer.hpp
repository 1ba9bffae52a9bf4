#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace rdmapin::cli {

enum class Pages : std::uint8_t { automatic, small, transparent, huge_2m, huge_1g };

// "auto", "4k", "thp", "2m" or "1g"; anything else is wrong usage.
Pages parse_pages(std::string_view text);

struct GrantedPages {
  std::uint64_t page_size;  // the smallest in the buffer, at which a card charges all of it
  std::uint64_t transparent_percent;
  bool reserved;  // from a huge-page pool
};

// Private anonymous memory in a mapping of its own. Its pages are untouched until fault_in().
class Buffer {
 public:
  // Throws Failure if the host does not have the memory.
  Buffer(std::uint64_t size, Pages pages);

  std::span<std::byte> bytes() const { return {start_, size_}; }
  bool asked_for_transparent() const { return transparent_; }

  // False if it could not; registration then does it, or says why it cannot be done.
  bool fault_in() const;
  // Measured, so it means something only once the pages are in.
  GrantedPages granted() const;

 private:
  struct Unmap {
    std::size_t length;
    void operator()(void* mapping) const;
  };

  bool map_reserved(std::uint64_t page_size);
  void map_ordinary(bool transparent);

  std::unique_ptr<void, Unmap> mapping_{nullptr, Unmap{0}};
  std::byte* start_ = nullptr;
  std::uint64_t size_;
  std::uint64_t rounded_size_ = 0;
  bool transparent_ = false;
};

}  // namespace rdmapin::cli
