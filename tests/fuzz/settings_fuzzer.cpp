#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/settings.hpp"

// Any text is either accepted, or refused with a message and a remedy that are safe to print.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto settings =
      rdmapin::core::parse_settings({reinterpret_cast<const char*>(data), size},
                                    [](const char*) -> const char* { return nullptr; });
  if (settings) return 0;
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  for (const std::string& text : {settings.error().message, settings.error().remedy}) {
    if (text.empty() || std::any_of(text.begin(), text.end(), is_control)) std::abort();
  }
  return 0;
}
