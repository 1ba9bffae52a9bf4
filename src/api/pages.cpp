#include "api/handles.hpp"
#include "os/collapse.hpp"

using namespace rdmapin::core;

namespace {

int report(const BackingPages& backing, rdmapin_page_info* out) {
  return copy_out(rdmapin_page_info{.page_size = backing.smallest.bytes(),
                                    .huge_bytes = backing.huge_bytes,
                                    .reserved = backing.reserved ? 1U : 0U},
                  out);
}

}  // namespace

int rdmapin_query_pages(const void* addr, size_t length, rdmapin_page_info* out) {
  return guarded([&] {
    if (const int code = check_range(addr, length)) return code;
    const Range range = Range::of(addr, length);
    if (const auto mappings = mappings_covering(range); !mappings) return fail(mappings.error());
    return report(measure_backing(range), out);
  });
}

int rdmapin_collapse(void* addr, size_t length, rdmapin_page_info* out) {
  return guarded([&] {
    if (const int code = check_range(addr, length)) return code;
    // A bad `out` is refused before any memory is touched.
    if (const int code = out != nullptr ? report({PageSize{0}}, out) : 0) return code;
    const auto backing = collapse_to_huge_pages(Range::of(addr, length));
    if (!backing) return fail(backing.error());
    return out != nullptr ? report(*backing, out) : 0;
  });
}
