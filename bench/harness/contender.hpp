#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "harness/device.hpp"

namespace rdmapin::bench {

// Ranges of one length, at offsets from one base.
struct Uses {
  std::byte* base;
  std::span<const std::uint32_t> offsets;
  std::size_t length;
};

// One way of getting a key for a buffer.
class Contender {
 public:
  Contender() = default;
  Contender(const Contender&) = delete;
  Contender& operator=(const Contender&) = delete;
  virtual ~Contender() = default;

  // For each range: acquires it, reads its key, and releases it. Implement it with each_use.
  virtual void use(const Uses& uses) = 0;
  // Whether a second use of a range must not reach the device.
  virtual bool caches() const { return false; }
  // Finishes work that was put off, so that the row pays for it.
  virtual void settle() {}
  // What a program's own unmap hook would do.
  virtual void before_unmap(void* /*address*/, std::size_t /*length*/) {}
};

// The timed loop of every contender. key_for(address, length) is inlined into it.
template <class KeyFor>
void each_use(Uses uses, KeyFor key_for) {
  for (const std::uint32_t offset : uses.offsets) {
    const std::uint64_t key = key_for(uses.base + offset, uses.length);
    asm volatile("" : : "r"(key));
  }
}

struct ContenderKind {
  std::string_view name;
  std::unique_ptr<Contender> (*make)(Device& device, std::size_t max_regions);
};

// A limit on bytes that no row reaches.
constexpr std::uint64_t kAmpleBytes = std::uint64_t{1} << 40;

}  // namespace rdmapin::bench
