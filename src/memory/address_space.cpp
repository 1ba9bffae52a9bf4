#include "memory/address_space.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <bit>
#include <cstdlib>

#include "os/descriptor.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

Descriptor nameless_file(const std::string& folder) {
  Descriptor file{
      raw_syscall(SYS_openat, AT_FDCWD, folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
  if (file.error() != -EOPNOTSUPP) return file;
  // hugetlbfs has O_TMPFILE from Linux 5.1.
  std::string path = folder + "/rdmapin-XXXXXX";
  const int fd = mkostemp(path.data(), O_CLOEXEC);
  if (fd < 0) return Descriptor{-errno};
  unlink(path.c_str());
  return Descriptor{fd};
}

}  // namespace

AddressSpace::~AddressSpace() {
  if (*this) munmap(whole_.pointer(), whole_.size());
}

AddressSpace AddressSpace::failed(int error) {
  AddressSpace space;
  space.error_ = error;
  return space;
}

AddressSpace AddressSpace::map(std::uint64_t bytes, int protection, int flags, int fd) {
  void* const start = mmap(nullptr, bytes, protection, MAP_PRIVATE | flags, fd, 0);
  if (start == MAP_FAILED) return failed(-errno);
  AddressSpace space;
  space.whole_ = space.usable_ = Range::of(start, bytes);
  space.hide_from_children();
  return space;
}

// The guards also keep it from merging with a neighbour, whose pages smaps would count with ours.
AddressSpace AddressSpace::reserve(std::uint64_t bytes, PageSize page) {
  AddressSpace space = map(saturating_add(bytes, page.bytes() + base_page().bytes()), PROT_NONE,
                           MAP_ANONYMOUS | MAP_NORESERVE, -1);
  if (!space) return space;
  const std::uint64_t start = page.round_down(space.whole_.begin) + page.bytes();
  space.usable_ = {start, start + bytes};
  return space;
}

AddressSpace AddressSpace::ordinary(std::uint64_t bytes, PageSize page) {
  AddressSpace space = reserve(bytes, page);
  if (!space) return space;
  // What comes of the advice is measured later.
  madvise(space.usable_.pointer(), bytes, page == base_page() ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
  if (mprotect(space.usable_.pointer(), bytes, PROT_READ | PROT_WRITE) != 0) return failed(-errno);
  return space;
}

AddressSpace AddressSpace::from_pool(std::uint64_t bytes, PageSize page, const std::string& mount) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  if (mount.empty()) {
    const int size_flag = std::countr_zero(page.bytes()) << MAP_HUGE_SHIFT;
    return map(bytes, kAccess, MAP_ANONYMOUS | MAP_HUGETLB | size_flag, -1);
  }
  // A writable mapping gives the file its size.
  const Descriptor file = nameless_file(mount);
  return file ? map(bytes, kAccess, 0, file.get()) : failed(file.error());
}

void AddressSpace::hide_from_children() const {
  if (*this) madvise(whole_.pointer(), whole_.size(), MADV_DONTFORK);
}

std::uint64_t hugetlbfs_page_size(const std::string& folder) {
  struct statfs status {};
  if (statfs(folder.c_str(), &status) != 0 || status.f_type != HUGETLBFS_MAGIC) return 0;
  return static_cast<std::uint64_t>(status.f_bsize);
}

}  // namespace rdmapin::core
