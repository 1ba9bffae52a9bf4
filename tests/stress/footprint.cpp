#include "stress/footprint.hpp"

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

namespace rdmapin::test {
namespace {

std::uint64_t status_field(const std::string& name) {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word;) {
    if (std::uint64_t value = 0; word == name && status >> value) return value;
  }
  throw std::runtime_error{"/proc/self/status has no " + name};
}

std::uint64_t count_descriptors() {
  return static_cast<std::uint64_t>(
      std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}));
}

std::uint64_t count_mappings() {
  std::ifstream maps{"/proc/self/maps"};
  std::uint64_t count = 0;
  for (std::string line; std::getline(maps, line);) ++count;
  return count;
}

}  // namespace

Footprint Footprint::now() {
  return {status_field("VmPin:"), status_field("VmRSS:"), count_descriptors(), count_mappings(),
          status_field("Threads:")};
}

}  // namespace rdmapin::test
