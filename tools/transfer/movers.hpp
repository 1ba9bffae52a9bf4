// What the movers share; not for users of this library.
#pragma once

#include <rdmapin/fabric.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <system_error>

#include "transfer/transfer.hpp"

struct ibv_pd;
struct io_uring;

namespace rdmapin::transfer {

// Small, since verbs pins it and an ordinary user may lock only 8 MiB.
inline constexpr std::size_t kChunkBytes = std::size_t{256} * 1024;

std::unique_ptr<Mover> open_uring_mover(io_uring* ring, std::string& why_not);
std::unique_ptr<Mover> open_verbs_mover(ibv_pd* pd, std::string& why_not);
// on_sockets: the provider is software, so its endpoints can and must stay on loopback.
std::unique_ptr<Mover> open_fabric_mover(const rdmapin_fabric_objects& objects, bool on_sockets,
                                         std::string& why_not);

// Calls step(offset, length) for each chunk, up to the first failure.
template <typename Step>
int for_each_chunk(const rdmapin_segment& segment, std::size_t length, Step step) {
  if (length > segment.length) return -EINVAL;
  for (std::size_t offset = 0; offset < length; offset += kChunkBytes) {
    const auto chunk = static_cast<std::uint32_t>(std::min(kChunkBytes, length - offset));
    if (const int status = step(offset, chunk); status != 0) return status;
  }
  return 0;
}

inline std::string failure_text(const char* what, int error_number) {
  return std::string(what) + ": " + std::generic_category().message(error_number);
}

}  // namespace rdmapin::transfer
