// Fixed-buffer requests copy between the pinned pages and a memory file, never through the
// process's page table, so a stale slot really shows old bytes.
#include <liburing.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "transfer/movers.hpp"

namespace rdmapin::transfer {
namespace {

// A ring's queues take one user at a time, and movers on the same ring do not know each other.
std::mutex& lock_of(const io_uring& ring) {
  static std::array<std::mutex, 16> locks;
  return locks[static_cast<std::size_t>(ring.ring_fd) % locks.size()];
}

int whole_or_error(ssize_t moved, std::uint32_t wanted) {
  if (moved < 0) return -errno;
  return moved == static_cast<ssize_t>(wanted) ? 0 : -EIO;
}

class UringMover final : public Mover {
 public:
  UringMover(io_uring* ring, int file) : ring_(ring), file_(file) {}
  ~UringMover() override { close(file_); }

  const char* method() const override { return "io_uring fixed-buffer reads and writes"; }

  int read(const rdmapin_segment& segment, std::span<std::byte> into) override {
    return for_each_chunk(segment, into.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(lock_of(*ring_));
      const int status = copy_fixed(IORING_OP_WRITE_FIXED, segment, offset, length);
      if (status != 0) return status;
      return whole_or_error(pread(file_, &into[offset], length, 0), length);
    });
  }

  int write(const rdmapin_segment& segment, std::span<const std::byte> from) override {
    return for_each_chunk(segment, from.size(), [&](std::size_t offset, std::uint32_t length) {
      const std::lock_guard lock(lock_of(*ring_));
      const int status = whole_or_error(pwrite(file_, &from[offset], length, 0), length);
      if (status != 0) return status;
      return copy_fixed(IORING_OP_READ_FIXED, segment, offset, length);
    });
  }

 private:
  int copy_fixed(int operation, const rdmapin_segment& segment, std::size_t offset,
                 std::uint32_t length) {
    if (segment.keys.lkey > UINT16_MAX) return -EFAULT;
    io_uring_sqe* request = io_uring_get_sqe(ring_);
    if (request == nullptr) return -EBUSY;
    io_uring_prep_rw(operation, request, file_, static_cast<std::byte*>(segment.addr) + offset,
                     length, 0);
    request->buf_index = static_cast<std::uint16_t>(segment.keys.lkey);
    const std::uint64_t tag = next_tag();
    request->user_data = tag;

    int status = 0;
    do {
      status = io_uring_submit(ring_);
    } while (status == -EINTR || status == -EAGAIN);
    if (status < 0) {
      // The request stays queued, and must do nothing when a later transfer submits it.
      io_uring_prep_nop(request);
      return status;
    }
    const int moved = await(tag);
    return moved < 0 ? moved : whole_or_error(moved, length);
  }

  // Unique among a ring's movers, since it is made under the ring's lock.
  std::uint64_t next_tag() const { return ring_->sq.sqe_tail; }

  int await(std::uint64_t tag) {
    for (;;) {
      io_uring_cqe* completion = nullptr;
      const int status = io_uring_wait_cqe(ring_, &completion);
      if (status == -EINTR) continue;
      if (status < 0) return status;
      const bool ours = completion->user_data == tag;
      const int result = completion->res;
      io_uring_cqe_seen(ring_, completion);
      if (ours) return result;
    }
  }

  io_uring* ring_;
  int file_;
};

}  // namespace

std::unique_ptr<Mover> open_uring_mover(io_uring* ring, std::string& why_not) {
  const int file = memfd_create("rdmapin-transfer", MFD_CLOEXEC);
  if (file < 0) {
    why_not = failure_text("memfd_create", errno);
    return nullptr;
  }
  return std::make_unique<UringMover>(ring, file);
}

}  // namespace rdmapin::transfer
