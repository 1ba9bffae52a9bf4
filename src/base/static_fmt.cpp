// Distributions ship fmt only as a shared library. Building in the one function of it that we call
// lets librdmapin.a link into a static program.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace rdmapin::core {

[[gnu::used]] std::string (*const kKeepVformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace rdmapin::core
