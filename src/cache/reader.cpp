#include "cache/reader.hpp"

namespace rdmapin::core {

Reader::Owned Reader::make(std::size_t stamp_count) {
  ZeroPages storage{sizeof(Reader) + stamp_count * sizeof(std::uint64_t), ZeroPages::Use::sparse};
  void* const place = storage.as<void>();
  return Owned{new (place) Reader{std::move(storage)}};
}

void Reader::Deleter::operator()(Reader* reader) const {
  const std::unique_ptr<Ring> rings{reader->rings_.load()};
  const ZeroPages storage = std::move(reader->storage_);
  reader->~Reader();
}

// A ring that is over half full gives way to a larger one, so that skipping stays cheap.
void Reader::skip_hold() {
  const std::uint64_t size = mask_ + 1;
  if (std::exchange(lap_, ticket() / size) != ticket() / size) skipped_in_lap_ = 0;
  if (++skipped_in_lap_ <= size / 2) {
    ++other_turns_;
    return;
  }
  auto ring = std::make_unique<Ring>();
  ring->pages = ZeroPages{2 * size * sizeof(Hold), ZeroPages::Use::sparse};
  ring->older.reset(rings_.load());
  holds_ = ring->pages.as<Hold>();
  mask_ = ring->pages.size() / sizeof(Hold) - 1;
  skipped_in_lap_ = 0;
  rings_ = ring.release();
}

}  // namespace rdmapin::core
