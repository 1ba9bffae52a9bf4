#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <future>
#include <optional>

#include "liveness/fixture.hpp"
#include "support/child.hpp"

namespace rdmapin::test {
namespace {

using Fork = pid_t (*)();

// Runs no fork handler, and libc does not know of it.
pid_t raw_clone() { return static_cast<pid_t>(syscall(SYS_clone, long{SIGCHLD}, 0L, 0L, 0L, 0L)); }

constexpr std::array<Fork, 3> kForks{fork, _Fork, raw_clone};

// A process that runs the body and exits. One that hangs, or outlives the test, is killed.
class Child {
 public:
  Child(Fork fork_it, const std::function<bool()>& body) : id_(fork_it()) {
    if (id_ < 0) throw std::system_error{errno, std::generic_category(), "fork"};
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    bool passed = false;
    try {
      passed = body();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
    }
    syscall(SYS_exit_group, passed ? 0 : 1);
  }
  ~Child() { end(); }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void end() {
    if (status_) return;
    kill(id_, SIGKILL);
    waitpid(id_, &status_.emplace(), 0);
  }
  bool ended() {
    if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) == id_) status_ = status;
    return status_.has_value();
  }
  testing::AssertionResult passes() {
    eventually([&] { return ended(); });
    if (!status_) return testing::AssertionFailure() << "the child hangs";
    return testing::AssertionResult{*status_ == 0} << "wait status " << *status_;
  }

 private:
  pid_t id_;
  std::optional<int> status_;
};

bool wait_for_ever() {
  for (;;) syscall(SYS_ppoll, nullptr, 0L, nullptr, nullptr, 0L);
}

class Forking : public LivenessTest {
 protected:
  void SetUp() override {
    LivenessTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    cache_ = std::make_unique<Cache>(device(), "max_bytes=2M");
    use(*cache_, kept_.all());
  }

  BusyThreads keep_busy() const {
    return {3, "using the cache", [this](std::size_t) { use_new_mapping(*cache_); }};
  }

  bool inherited_objects_refuse(Lease& inherited) const {
    const auto refuses = [](int result) {
      const auto refused = failed_with(result, -ECHILD, "forked-child");
      if (!refused) throw std::runtime_error{refused.message()};
    };
    refuses(cache_->try_use(kept_.all(), RDMAPIN_REMOTE_READ));
    refuses(cache_->revoke(kept_.all()));
    refuses(rdmapin_flush(cache_->get()));
    // A release may succeed, on the child's own copy of the lease.
    if (const int result = rdmapin_release(inherited.get()); result != 0) refuses(result);
    refuses(rdmapin_cache_destroy(cache_->get()));
    refuses(rdmapin_device_close(device()));
    return true;
  }

  bool a_new_cache_works() const {
    const OwnedDevice own = open_or_skip(GetParam());
    const Peer own_peer{own.get()};
    const Cache cache{own.get()};
    use_and_compare(cache, own_peer, kept_.all());
    const bool was_kept = cache.holds(kept_.all());
    kept_.replace();
    use_and_compare(cache, own_peer, kept_.all());
    return was_kept;
  }

  void expect_a_child_starts_afresh(Fork fork_it) const {
    Lease lease = cache_->acquire(kept_.all(), kRemoteReadWrite);
    Child child{fork_it, [&] { return inherited_objects_refuse(lease) && a_new_cache_works(); }};
    EXPECT_TRUE(child.passes());
    EXPECT_TRUE(peer().writes(lease, kept_.all()));
  }

  const Mapping kept_{pages(4)};
  std::unique_ptr<Cache> cache_;
};
RUN_LONG_TESTS_ON_REAL_DEVICES(Forking);

TEST_P(Forking, TheParentsKeysStayFreshWhileAChildSharesItsPages) {
  const BusyThreads busy = keep_busy();
  for (std::size_t round = 0; round < scaled(10); ++round) {
    for (const Fork fork_it : kForks) {
      const Mapping later{pages(2)};
      stamp(later.all());
      const Lease held = cache_->acquire(kept_.all(), RDMAPIN_REMOTE_READ);
      const Child child{fork_it, wait_for_ever};
      stamp(kept_.all());
      EXPECT_TRUE(peer().reads(held, kept_.all()));
      // Registered while it is still shared with the child, and written only afterwards.
      cache_->use(later.all(), RDMAPIN_REMOTE_READ);
      use(*cache_, later.all());
    }
  }
}

TEST_P(Forking, RunningOtherProgramsDisturbsNoKey) {
  const BusyThreads busy = keep_busy();
  const Lease held = cache_->acquire(kept_.all(), kRemoteReadWrite);
  for (std::size_t round = 0; round < scaled(10); ++round) {
    EXPECT_EQ(std::system("exit 0"), 0);  // NOLINT(cert-env33-c): system is what is tested
    EXPECT_EQ(run_program({"/bin/sh", "-c", "exit 3"}).status, 3);
    EXPECT_TRUE(peer().writes(held, kept_.all()));
    use(*cache_, kept_.all());
  }
}

TEST_P(Forking, AChildOfBusyThreadsIsRefusedTheOldCacheAndMakesANewOne) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's runtime does not survive a fork with threads";
  const BusyThreads busy = keep_busy();
  for (std::size_t round = 0; round < scaled(20); ++round) expect_a_child_starts_afresh(fork);
}

// With no thread busy, since such a child may not allocate if one was inside malloc.
TEST_P(Forking, SoDoesAChildThatRanNoForkHandler) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer's runtime does not survive a fork with threads";
  use(*cache_, kept_.all());
  cache_->use(kept_.all(), kRemoteReadWrite);
  must(rdmapin_progress(cache_->get()));
  for (const Fork fork_it : std::span{kForks}.subspan(1)) expect_a_child_starts_afresh(fork_it);
}

TEST_P(Forking, AChildMayUnmapWhatItsBusyParentWatches) {
  const BusyThreads busy = keep_busy();
  for (const Fork fork_it : kForks) {
    Child child{fork_it, [&] { return syscall(SYS_munmap, kept_.data(), kept_.size()) == 0; }};
    EXPECT_TRUE(child.passes());
    use(*cache_, kept_.all());
  }
}

// The child's copy of the userfaultfd would keep the watches alive, with nobody reading events.
TEST_P(Forking, TheParentCanUnmapAfterItsLastCacheIsGoneWhileAChildLives) {
  for (const Fork fork_it : kForks) {
    const Mapping buffer{pages(4)};
    use(*cache_, buffer.all());
    Child child{fork_it, wait_for_ever};
    cache_.reset();
    buffer.replace();
    EXPECT_FALSE(child.ended());
    cache_ = std::make_unique<Cache>(device());
  }
}

// Watches reach further than entries do: they follow a move, and take in a heap's reservation.
TEST_P(Forking, ItCanAlsoUnmapWhatMovedAndWhatLayBehindAWatchedMapping) {
  for (const Fork fork_it : kForks) {
    const Mapping heap{pages(8)};
    protect(heap.page(4, 4), PROT_NONE);
    use(*cache_, heap.page(0));
    Buffer moved;
    moved.map(pages(2));
    use(*cache_, moved.all());
    moved.remap(pages(16));

    Child child{fork_it, wait_for_ever};
    cache_.reset();
    auto reservation = std::async(std::launch::async, [&] { heap.replace(heap.page(4, 4)); });
    auto move = std::async(std::launch::async, [&] { moved.drop(); });
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    EXPECT_EQ(reservation.wait_until(deadline), std::future_status::ready);
    EXPECT_EQ(move.wait_until(deadline), std::future_status::ready);
    child.end();
    if (HasFailure()) return;
    cache_ = std::make_unique<Cache>(device());
  }
}

}  // namespace
}  // namespace rdmapin::test
