#include "staleness/matrix.hpp"

#include <sys/utsname.h>

#include <cstring>

namespace rdmapin::test {
namespace {

bool kernel_is_before(const char* release) {
  utsname names{};
  return uname(&names) == 0 && strverscmp(names.release, release) < 0;
}

bool is_one_of(std::string_view way, const std::set<std::string_view>& names) {
  return names.contains(way);
}

Verdict when_watched(std::string_view way) {
  const bool never_kept = is_one_of(way, {"madv-remove", "shmdt", "shm-remap", "truncate",
                                          "truncate-private", "hole-punch", "other-userfaultfd"});
  // userfaultfd could not watch a mapping of the executable's file.
  const bool not_yet_kept = way == "static-data" && kernel_is_before("6.7");
  return never_kept || not_yet_kept ? Verdict::uncached : Verdict::seen;
}

testing::AssertionResult is(Verdict expected, std::string_view way,
                            const selftest::Outcome& outcome) {
  if (outcome.verdict == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure() << way << " is " << name_of(outcome.verdict) << " ("
                                     << outcome.detail << "), not " << name_of(expected);
}

}  // namespace

bool sanitized() {
#ifdef SANITIZED
  return true;
#else
  return false;
#endif
}

void MatrixTest::SetUp() {
  RealCachingTest::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  mover_ = transfer::open_mover(device());
  ASSERT_TRUE(mover_);
  setup.device = device();
  setup.mover = mover_.get();
}

selftest::Outcome MatrixTest::run(std::string_view way, const char* settings) {
  setup.settings = settings;
  return selftest::run(selftest::way_named(way), setup);
}

testing::AssertionResult MatrixTest::gives(Verdict expected, std::string_view way,
                                           const char* settings) {
  return is(expected, way, run(way, settings));
}

bool MatrixTest::out_of_reach(std::string_view way, const selftest::Outcome& outcome) const {
  // io_uring would not pin these kinds of file.
  return outcome.verdict == Verdict::not_run && !on_verbs() && kernel_is_before("6.5") &&
         is_one_of(way, {"shmdt", "shm-remap", "static-data"});
}

void MatrixTest::expect_each(const char* settings,
                             const std::function<Verdict(std::string_view)>& expected) {
  for (const selftest::Way& way : selftest::ways()) {
    const std::string_view name = way.name;
    if (way.promise != selftest::Promise::always || name == "hugetlb" || name.starts_with("race-"))
      continue;
    if (sanitized() && name.starts_with("free-")) continue;
    const selftest::Outcome outcome = run(name, settings);
    if (out_of_reach(name, outcome)) continue;
    // Linux does not reclaim a pinned page, so this way cannot make a key stale.
    EXPECT_TRUE(is(name == "madv-free" ? Verdict::unchanged : expected(name), name, outcome));
  }
}

void MatrixTest::expect_all_fresh(const char* settings) { expect_each(settings, when_watched); }

void MatrixTest::expect_all_stale_when_unwatched() {
  expect_each("watch=manual", [](std::string_view) { return Verdict::missed; });
}

void MatrixTest::expect_hooks_to_see_all_but(const Names& unseen) {
  expect_each("watch=manual", [&](std::string_view way) {
    return unseen.contains(way) ? Verdict::missed : Verdict::seen;
  });
}

}  // namespace rdmapin::test
