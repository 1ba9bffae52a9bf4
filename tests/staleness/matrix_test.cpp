#include "staleness/matrix.hpp"

#include <cstdlib>
#include <fstream>

namespace rdmapin::test {
namespace {

using namespace std::chrono_literals;

// Adds to the pool of 2 MiB pages for a scope, in the guest only.
class SpareHugePages {
 public:
  SpareHugePages() {
    std::ifstream{kPool} >> before_;
    resize(before_ + 4);
  }
  ~SpareHugePages() { resize(before_); }
  SpareHugePages(const SpareHugePages&) = delete;
  SpareHugePages& operator=(const SpareHugePages&) = delete;

 private:
  static constexpr const char* kPool = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";

  static void resize(int count) { std::ofstream{kPool} << count; }

  int before_ = 0;
};

using Matrix = MatrixTest;
RUN_ON_REAL_DEVICES(Matrix);

TEST_P(Matrix, EveryWayOfFreeingMemoryLeavesFreshKeys) { expect_all_fresh("watch=strict"); }

TEST_P(Matrix, FastIsFreshTooWhereNothingRaces) { expect_all_fresh("watch=fast"); }

TEST_P(Matrix, SoAreHooksThatMissEverything) { expect_all_fresh("watch=hooks"); }

TEST_P(Matrix, EveryWayLeavesAStaleKeyWhenNobodyWatches) { expect_all_stale_when_unwatched(); }

TEST_P(Matrix, PrivateHugePagesAreKeptAndStayFresh) {
  if (std::getenv("RDMAPIN_TEST_GUEST") == nullptr) {
    GTEST_SKIP() << "only the guest's pool of huge pages may be changed";
  }
  const SpareHugePages pool;
  EXPECT_TRUE(gives(Verdict::missed, "hugetlb", "watch=manual"));
  EXPECT_TRUE(gives(Verdict::seen, "hugetlb", "watch=strict"));
}

// A pass under strict means something only on a machine where the race can be lost.
TEST_P(Matrix, StrictWinsTheRaceBetweenThreadsThatFastLoses) {
  // Rounds as well as time, since a slow machine would otherwise stop before the race shows.
  setup.race_rounds = 400;
  setup.race_time = 3s;
  const selftest::Outcome fast = run("race-mmap", "watch=fast");
  ASSERT_TRUE(fast.verdict == Verdict::missed || fast.verdict == Verdict::seen) << fast.detail;
  setup.race_time = 1s;
  const selftest::Outcome strict = run("race-mmap", "watch=strict");
  std::cout << "fast: " << fast.detail << "; strict: " << strict.detail << "\n";

  ASSERT_STREQ(name_of(strict.verdict), "seen") << strict.detail;
  if (fast.verdict != Verdict::missed) {
    GTEST_SKIP() << "the race could not be provoked under watch=fast: " << fast.detail;
  }
}

// Fast cannot lose this one: brk returns only once its event is read, and in both modes a hit waits
// for an event that has been read.
TEST_P(Matrix, AHeapThatShrinksAndGrowsWithoutAPauseStaysFresh) {
  EXPECT_TRUE(gives(Verdict::missed, "race-brk", "watch=manual"));
  EXPECT_TRUE(gives(Verdict::seen, "race-brk", "watch=fast"));
  EXPECT_TRUE(gives(Verdict::seen, "race-brk", "watch=strict"));
}

TEST_P(Matrix, AStableRangeIsTakenAtItsWord) {
  EXPECT_TRUE(gives(Verdict::missed, "truncate-stable", "watch=strict"));
}

}  // namespace
}  // namespace rdmapin::test
