#include "os/memlock.hpp"

#include <linux/capability.h>
#include <sys/resource.h>

#include <charconv>
#include <string>

#include "base/text.hpp"

namespace rdmapin::core {

Memlock read_memlock(const SystemFiles& files, std::string_view process) {
  const std::string folder = "/proc/" + std::string{process};
  Memlock memlock;

  const std::string limits = files.read(folder + "/limits").value_or("");
  const auto columns = split(labelled_value(limits, "Max locked memory").value_or(""), " ");
  if (columns.size() >= 2) {
    memlock.limit = parse_count(columns[0]).value_or(kUnlimited);
    memlock.hard_limit = parse_count(columns[1]).value_or(kUnlimited);
  }

  const std::string status = files.read(folder + "/status").value_or("");
  memlock.pinned = labelled_size(status, "VmPin:").value_or(0);
  const std::string_view mask = labelled_value(status, "CapEff:").value_or("0");
  std::uint64_t capabilities = 0;
  std::from_chars(mask.data(), mask.data() + mask.size(), capabilities, 16);
  memlock.has_capability = (capabilities >> CAP_IPC_LOCK & 1) != 0;

  // Root can give a new namespace the identity map too. The initial one has a fixed number.
  if (const auto name = files.read_link(folder + "/ns/user")) {
    memlock.in_user_namespace = *name != "user:[4026531837]";
  } else if (const auto uid_map = files.read(folder + "/uid_map")) {
    const std::vector<std::string_view> identity{"0", "0", "4294967295"};
    memlock.in_user_namespace = split(*uid_map, " \n") != identity;
  }
  return memlock;
}

Memlock own_memlock() {
  Memlock memlock = read_memlock(SystemFiles{}, "thread-self");
  static_assert(RLIM_INFINITY == kUnlimited);
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    memlock.limit = limit.rlim_cur;
    memlock.hard_limit = limit.rlim_max;
  }
  return memlock;
}

}  // namespace rdmapin::core
