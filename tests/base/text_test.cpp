#include "base/text.hpp"

#include <gtest/gtest.h>

namespace rdmapin::core {
namespace {

TEST(Text, SplittingTrimsAndDropsEmptyParts) {
  EXPECT_EQ(split(" a ,,b c;\n", ",;"), (std::vector<std::string_view>{"a", "b c"}));
}

TEST(Text, ReadableTextInAnyScriptIsLeftAlone) {
  EXPECT_EQ(printable("größe 内存 😀"), "größe 内存 😀");
}

TEST(Text, ControlCharactersAndBrokenEncodingsAreEscaped) {
  EXPECT_EQ(printable("\x1b[2J\n"), "\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b") << "a C1 control";
  EXPECT_EQ(printable("\xc0\xaf"), "\\xc0\\xaf") << "overlong";
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80") << "a surrogate";
  EXPECT_EQ(printable("\xe5\x86"), "\\xe5\\x86") << "cut short";
}

TEST(Text, AQuoteOfLongTextIsCutShort) {
  const std::string quoted = quote(std::string(10'000, 'x'));

  EXPECT_LT(quoted.size(), 100U);
  EXPECT_TRUE(quoted.ends_with("x...'"));
}

}  // namespace
}  // namespace rdmapin::core
