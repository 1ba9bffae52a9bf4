#include "base/units.hpp"

#include <gtest/gtest.h>

namespace rdmapin::core {
namespace {

TEST(Sizes, AreReadAsPeopleTypeThem) {
  for (const char* text : {"96G", "96 GiB", "96gb", " 96g\n", "96Gi", "98304M", "0.09375T"}) {
    EXPECT_EQ(parse_size(text), 96 * kGiB) << text;
  }
  EXPECT_EQ(parse_size("2048kB"), 2 * kMiB);
  EXPECT_EQ(parse_size(".5k"), 512U);
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("18446744073709551615"), UINT64_MAX);
}

TEST(Sizes, ThatAreMalformedOrPassSixtyFourBitsAreRefused) {
  for (const char* text : {"", "G", ".", "-1", "1.G", "1.5", "1,5G", "1e3", "0x10", "1 2", "1GG",
                           "1Q", "16E", "18446744073709551616"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Sizes, AreWrittenInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(1), "1 byte");
  EXPECT_EQ(format_size(1023), "1023 bytes");
  EXPECT_EQ(format_size(1024), "1 KiB");
  EXPECT_EQ(format_size(1536 * kKiB), "1.5 MiB");
  EXPECT_EQ(format_size(5 * kGiB), "5 GiB");
  EXPECT_EQ(format_size(kUnlimited), "unlimited");
}

TEST(Sizes, SaturateAndNeverWrap) {
  EXPECT_EQ(saturating_add(kUnlimited - 1, 2), kUnlimited);
  EXPECT_EQ(saturating_multiply(kGiB * kGiB, 16), kUnlimited);
  EXPECT_EQ(saturating_multiply(kUnlimited, 0), 0U);
  EXPECT_EQ(divide_up(kUnlimited, 2), std::uint64_t{1} << 63);
  EXPECT_EQ(PageSize{4096}.round_up(kUnlimited - 4094), std::nullopt);
  EXPECT_EQ(PageSize{4096}.round_up(kUnlimited - 4095), kUnlimited - 4095);
}

}  // namespace
}  // namespace rdmapin::core
