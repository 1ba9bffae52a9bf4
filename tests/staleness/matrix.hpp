#pragma once

#include <set>
#include <string_view>

#include "selftest/selftest.hpp"
#include "support/fixtures.hpp"

namespace rdmapin::test {

using selftest::Verdict;

// A sanitizer replaces the allocator, and must be the first library loaded.
bool sanitized();

// Runs the ways of `rdmapin selftest`, and holds each to the one verdict that it should get.
class MatrixTest : public RealCachingTest {
 protected:
  using Names = std::set<std::string_view>;

  void SetUp() override;

  selftest::Outcome run(std::string_view way, const char* settings);
  testing::AssertionResult gives(Verdict expected, std::string_view way, const char* settings);

  // Each of these covers every promised way but the races and huge pages.
  void expect_all_fresh(const char* settings);
  // The control: with nobody watching, each way must really leave a stale key.
  void expect_all_stale_when_unwatched();
  // With watch=manual, all but these must be seen.
  void expect_hooks_to_see_all_but(const Names& unseen);

  selftest::Setup setup{};

 private:
  void expect_each(const char* settings, const std::function<Verdict(std::string_view)>& expected);
  bool out_of_reach(std::string_view way, const selftest::Outcome& outcome) const;

  std::unique_ptr<transfer::Mover> mover_;
};

}  // namespace rdmapin::test
