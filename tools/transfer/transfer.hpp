// Moves bytes through a segment's keys, to show what the device sees behind them.
#pragma once

#include <rdmapin/rdmapin.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace rdmapin::transfer {

// Thread-safe, and still usable after a failure. Transfers begin at the segment's start and return
// 0 or a negative errno: -EINVAL for more bytes than the segment has, -EACCES when a verbs device
// refuses the key or the right, -EFAULT when io_uring does not know the slot or the range.
class Mover {
 public:
  Mover() = default;
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  virtual ~Mover() = default;

  virtual const char* method() const = 0;
  // Needs RDMAPIN_REMOTE_READ on verbs.
  virtual int read(const rdmapin_segment& segment, std::span<std::byte> into) = 0;
  // Needs RDMAPIN_REMOTE_WRITE on verbs.
  virtual int write(const rdmapin_segment& segment, std::span<const std::byte> from) = 0;
};

// Null if the device cannot move data. Destroy the mover before closing the device. On io_uring,
// only movers may use the ring's queues during a transfer; on verbs, a mover pins about 300 KiB.
std::unique_ptr<Mover> open_mover(rdmapin_device* device, std::string* why_not = nullptr);

}  // namespace rdmapin::transfer
