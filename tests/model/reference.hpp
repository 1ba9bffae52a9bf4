#pragma once

#include <array>
#include <cstdint>

#include "support/mapping.hpp"

namespace rdmapin::test {

bool overlap(Memory left, Memory right);
bool covers(Memory outer, Memory inner);

// Real memory, and what is true of each of its pages. Time is a count of changes to memory.
class Reference {
 public:
  static constexpr std::size_t kPages = 32;
  using Times = std::array<std::uint64_t, kPages>;

  Reference();
  ~Reference();
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  Memory all() const { return all_; }
  std::size_t first_page(Memory memory) const;
  std::size_t end_page(Memory memory) const;

  void map(Memory memory);
  void unmap(Memory memory);
  void discard(Memory memory);
  void move(Memory from, Memory to);

  bool mapped(Memory memory) const;
  std::uint64_t now() const { return now_; }
  const Times& changed_at() const { return changed_at_; }

  void ask(Memory memory, std::uint32_t rights);
  // The rights that were asked for on every one of these pages.
  std::uint32_t asked(Memory memory) const;
  // A change forgets what was asked only here, since an acquire may be under way when it happens.
  void end_step();

 private:
  struct Page {
    bool mapped = true;
    bool changed_in_step = false;
    std::uint32_t asked_earlier = 0;
    std::uint32_t asked_in_step = 0;
  };

  std::span<Page> pages_of(Memory memory);
  void note_change(Memory memory, bool mapped);

  Memory all_;
  std::array<Page, kPages> pages_{};
  Times changed_at_{};
  std::uint64_t now_ = 0;
};

}  // namespace rdmapin::test
