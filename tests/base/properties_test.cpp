// All in one file, because RapidCheck is slow to compile.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "base/range.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace rdmapin::core {
namespace {

bool has_control_character(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; });
}

RC_GTEST_PROP(Sizes, AreExactOrRefused, (std::uint64_t count)) {
  for (unsigned power = 1; power <= 6; ++power) {
    const auto size = parse_size(std::to_string(count) + "KMGTPE"[power - 1]);
    const bool fits = count <= UINT64_MAX >> (10 * power);
    RC_ASSERT(size.has_value() == fits);
    if (size) RC_ASSERT(*size == count << (10 * power));
  }
}

RC_GTEST_PROP(Sizes, ReadBackWithinAThousandthOfWhatWasWritten, (std::uint64_t any)) {
  const std::uint64_t bytes = any / 2;
  const std::uint64_t read = parse_size(format_size(bytes)).value();
  RC_ASSERT(std::max(read, bytes) - std::min(read, bytes) <= bytes / 1000);
}

RC_GTEST_PROP(Ranges, WholePagesAreTheFewestThatCover,
              (std::uint64_t first, std::uint64_t second)) {
  const Range range{std::min(first, second) / 2, std::max(first, second) / 2 + 1};
  const Range pages = range.whole_pages(PageSize{4096});
  RC_ASSERT(pages.covers(range));
  RC_ASSERT((pages.begin | pages.end) % 4096 == 0U);
  RC_ASSERT(std::max(range.begin - pages.begin, pages.end - range.end) < 4096U);
}

RC_GTEST_PROP(Text, PrintableTextHasNoControlsAndIsItsOwnPrintable, (const std::string& text)) {
  const std::string safe = printable(text);
  RC_ASSERT(!has_control_character(safe));
  RC_ASSERT(printable(safe) == safe);
}

RC_GTEST_PROP(SettingsText, OfAnyBytesIsAcceptedOrRefusedReadably, (const std::string& text)) {
  for (const char* start : {"", "watch=", "max_bytes=", "eager_access="}) {
    const auto settings = parse_settings(start + text);
    if (!settings) RC_ASSERT(!has_control_character(settings.error().message));
  }
}

}  // namespace
}  // namespace rdmapin::core
