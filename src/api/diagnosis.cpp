#include <rdmapin/diagnose.h>

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>

#include "api/handles.hpp"
#include "api/live_evidence.hpp"

using namespace rdmapin::core;

namespace {

constexpr int kLargestErrno = 4095;

int diagnose_own_call(const Device* device, Evidence evidence, const rdmapin_diagnosis** out) {
  if (device != nullptr) {
    if (device->inherited()) return fail_inherited();
    evidence.device = evidence_of(*device);
    // The caller's own regions went past the device's counters.
    evidence.device->use_known = false;
  }
  const int code = evidence.code;
  Error error = explain_here(std::move(evidence), device);
  error.code = code;
  fail(std::move(error));
  *out = rdmapin_last_diagnosis();
  return *out != nullptr ? 0 : fail_out_of_memory();
}

}  // namespace

int rdmapin_diagnose(const rdmapin_device* device, const void* addr, size_t length, uint32_t access,
                     int error, const rdmapin_diagnosis** out) {
  const int saved = errno;
  const int result = guarded([&] {
    if (out == nullptr) return fail_null("out");
    *out = nullptr;
    if (error == 0 || error > kLargestErrno || error < -kLargestErrno) {
      return fail(invalid_argument(fmt::format("{} is not an errno", error),
                                   "pass errno as the failed registration left it"));
    }
    return diagnose_own_call(unwrap(device),
                             {.code = -std::abs(error),
                              .address = reinterpret_cast<std::uint64_t>(addr),
                              .length = length,
                              .access = access},
                             out);
  });
  errno = saved;
  return result;
}
