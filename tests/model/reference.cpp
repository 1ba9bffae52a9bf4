#include "model/reference.hpp"

#include <cerrno>
#include <system_error>

namespace rdmapin::test {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
// Far from where the kernel puts other mappings, so that none lands in a hole.
constexpr std::uintptr_t kQuietAddress = 0x6000'0000;

void require(bool done, const char* call) {
  if (!done) throw std::system_error{errno, std::generic_category(), call};
}

}  // namespace

bool overlap(Memory left, Memory right) {
  return left.data() < right.data() + right.size() && right.data() < left.data() + left.size();
}

bool covers(Memory outer, Memory inner) {
  return outer.data() <= inner.data() && inner.data() + inner.size() <= outer.data() + outer.size();
}

Reference::Reference() {
  void* const start =
      mmap(reinterpret_cast<void*>(kQuietAddress), pages(kPages), kReadWrite, kAnonymous, -1, 0);
  require(start != MAP_FAILED, "mmap");
  all_ = {static_cast<std::byte*>(start), pages(kPages)};
}

Reference::~Reference() { munmap(all_.data(), all_.size()); }

std::size_t Reference::first_page(Memory memory) const {
  return static_cast<std::size_t>(memory.data() - all_.data()) / pages(1);
}

std::size_t Reference::end_page(Memory memory) const { return first_page(memory.last(1)) + 1; }

std::span<Reference::Page> Reference::pages_of(Memory memory) {
  return std::span{pages_}.first(end_page(memory)).subspan(first_page(memory));
}

void Reference::note_change(Memory memory, bool mapped) {
  ++now_;
  for (std::size_t page = first_page(memory); page < end_page(memory); ++page) {
    pages_[page].mapped = mapped;
    pages_[page].changed_in_step = true;
    changed_at_[page] = now_;
  }
}

void Reference::map(Memory memory) {
  require(
      mmap(memory.data(), memory.size(), kReadWrite, kAnonymous | MAP_FIXED, -1, 0) != MAP_FAILED,
      "mmap");
  note_change(memory, true);
}

void Reference::unmap(Memory memory) {
  test::unmap(memory);
  note_change(memory, false);
}

void Reference::discard(Memory memory) {
  require(madvise(memory.data(), memory.size(), MADV_DONTNEED) == 0, "madvise");
  note_change(memory, true);
}

void Reference::move(Memory from, Memory to) {
  if (mremap(from.data(), from.size(), to.size(), MREMAP_MAYMOVE | MREMAP_FIXED, to.data()) ==
      MAP_FAILED) {
    // The source is several mappings. The kernel may have done a part of the move all the same.
    require(errno == EFAULT, "mremap");
    test::unmap(from);
    map(to);
  }
  note_change(from, false);
  note_change(to, true);
}

bool Reference::mapped(Memory memory) const {
  for (std::size_t page = first_page(memory); page < end_page(memory); ++page) {
    if (!pages_[page].mapped) return false;
  }
  return true;
}

void Reference::ask(Memory memory, std::uint32_t rights) {
  for (Page& page : pages_of(memory)) page.asked_in_step |= rights;
}

std::uint32_t Reference::asked(Memory memory) const {
  std::uint32_t rights = ~0U;
  for (std::size_t page = first_page(memory); page < end_page(memory); ++page) {
    rights &= pages_[page].asked_earlier | pages_[page].asked_in_step;
  }
  return rights;
}

void Reference::end_step() {
  for (Page& page : pages_) {
    page = {.mapped = page.mapped,
            .asked_earlier = page.asked_in_step | (page.changed_in_step ? 0 : page.asked_earlier)};
  }
}

}  // namespace rdmapin::test
