#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <thread>

#include "contenders/contenders.hpp"
#include "harness/outcome.hpp"

namespace rdmapin::bench {
namespace {

// The system call by which watch=strict asks whether an unmap is on its way, and nothing else.
class Probe final : public Contender {
 public:
  Probe() : fd_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY))) {
    uffdio_api api{.api = UFFD_API};
    if (fd_ < 0 || ioctl(fd_, UFFDIO_API, &api) != 0) {
      throw Skip(with_errno("userfaultfd is refused", errno));
    }
    // A watcher makes a process threaded, and the kernel then counts references to a descriptor.
    std::thread([] { pause(); }).detach();
  }

  ~Probe() override { close(fd_); }

  void use(const Uses& uses) override {
    for (std::size_t left = uses.offsets.size(); left > 0; --left) {
      uffdio_writeprotect nothing{};
      require(ioctl(fd_, UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EINVAL,
              "an empty UFFDIO_WRITEPROTECT did not give EINVAL");
    }
  }

 private:
  int fd_;
};

std::unique_ptr<Contender> make_probe(Device& /*device*/, Budget /*budget*/) {
  return std::make_unique<Probe>();
}

}  // namespace

std::vector<ContenderKind> probe_contenders() { return {{"probe", make_probe}}; }

}  // namespace rdmapin::bench
