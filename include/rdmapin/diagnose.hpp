// Why a registration failed, for C++20. diagnose.h documents each call.
#ifndef RDMAPIN_DIAGNOSE_HPP
#define RDMAPIN_DIAGNOSE_HPP

#include <rdmapin/diagnose.h>

#include <optional>
#include <rdmapin/rdmapin.hpp>

namespace rdmapin {
inline namespace v1 {

struct Finding {
  std::string cause, reason, remedy;
};

// A copy, so it outlives later failures and may go to another thread.
struct Diagnosis {
  Error error;
  bool certain = false;
  std::vector<Finding> candidates, ruled_out;
};

inline std::optional<Diagnosis> last_diagnosis() {
  const rdmapin_diagnosis* const last = rdmapin_last_diagnosis();
  if (last == nullptr) return std::nullopt;
  const auto copy = [](const rdmapin_finding* first, std::size_t count) {
    std::vector<Finding> findings;
    for (const rdmapin_finding& finding : std::span{first, count}) {
      findings.push_back({finding.cause, finding.reason, finding.remedy});
    }
    return findings;
  };
  const rdmapin_error& error = *last->error;
  return Diagnosis{{error.code, error.cause, error.message, error.remedy},
                   last->certain != 0,
                   copy(last->candidates, last->candidate_count),
                   copy(last->ruled_out, last->ruled_out_count)};
}

inline Result<Diagnosis> diagnose(const void* addr, std::size_t length, std::uint32_t access,
                                  int error, const rdmapin_device* device = nullptr) {
  return Result<Diagnosis>::from_call([&](Diagnosis& out) {
    const rdmapin_diagnosis* made = nullptr;
    const int code = rdmapin_diagnose(device, addr, length, access, error, &made);
    if (code == 0) out = last_diagnosis().value_or(Diagnosis{});
    return code;
  });
}

}  // namespace v1
}  // namespace rdmapin

#endif
