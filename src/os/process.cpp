#include "os/process.hpp"

#include <link.h>
#include <pthread.h>
#include <sys/utsname.h>

#include <utility>

#include "base/text.hpp"
#include "os/pages.hpp"

namespace rdmapin::core {
namespace {

using Generation = std::atomic<std::uint64_t>;

constinit std::atomic<ZeroPages*> generation_page{nullptr};
constinit Generation generations_so_far{0};

Generation& generation_word() {
  ZeroPages* page = generation_page.load();
  if (page == nullptr) {
    auto made = std::make_unique<ZeroPages>(sizeof(Generation), ZeroPages::Use::wiped_on_fork);
    if (generation_page.compare_exchange_strong(page, made.get())) {
      page = made.release();
      // For kernels and emulators that ignore MADV_WIPEONFORK.
      pthread_atfork(nullptr, nullptr, [] { generation_page.load()->as<Generation>()->store(0); });
    }
  }
  return *page->as<Generation>();
}

}  // namespace

std::uint64_t process_generation() {
  Generation& word = generation_word();
  std::uint64_t generation = word.load();
  if (generation != 0) return generation;
  const std::uint64_t next = ++generations_so_far;
  return word.compare_exchange_strong(generation, next) ? next : generation;
}

Range executable_image() {
  Range image{kUnlimited, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* out) {
        auto& found = *static_cast<Range*>(out);
        for (const auto& header : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
          if (header.p_type != PT_LOAD) continue;
          found.begin = std::min(found.begin, object->dlpi_addr + header.p_vaddr);
          found.end = std::max(found.end, object->dlpi_addr + header.p_vaddr + header.p_memsz);
        }
        return 1;  // the executable comes first
      },
      &image);
  return image.whole_pages(base_page());
}

bool kernel_release_at_least(int major, int minor) {
  utsname system{};
  if (uname(&system) != 0) return false;
  const auto parts = split(system.release, ".-");
  if (parts.size() < 2) return false;
  const std::pair release{static_cast<int>(parse_count(parts[0]).value_or(0)),
                          static_cast<int>(parse_count(parts[1]).value_or(0))};
  return release >= std::pair{major, minor};
}

}  // namespace rdmapin::core
