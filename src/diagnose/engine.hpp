// Pure functions from evidence to ranked causes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "diagnose/evidence.hpp"

namespace rdmapin::core {

enum class Confidence : std::uint8_t {
  possible,  // fits the errno, and nothing rules it out
  likely,    // something points to it
  shown,     // the evidence proves that it stands in the way
};

struct Candidate {
  Cause cause = Cause::unknown;
  Confidence confidence = Confidence::possible;
  std::string reason;  // the arithmetic, as a clause
  std::string remedy;
};

struct RuledOut {
  Cause cause = Cause::unknown;
  std::string reason;
};

struct Diagnosis {
  // Likeliest first; among shown ones, in the order in which the kernel meets them. Each cause
  // comes once. Empty if nothing fits, or if nothing stands in a plan's way.
  std::vector<Candidate> candidates;
  std::vector<RuledOut> ruled_out;
  // The first candidate is shown, or is the only cause that this errno has.
  bool certain = false;

  // The first candidate's, unless that is merely possible: then unknown.
  Cause cause() const;
};

Diagnosis diagnose(const Evidence& evidence);

// The diagnosis as one error, which admits what doubt there is.
Error explain(const Evidence& evidence);

// What a cause means and what helps, where there are no numbers to go by.
std::string_view meaning_of(Cause cause);
std::string_view remedy_for(Cause cause);

std::span<const Cause> all_causes();
std::optional<Cause> cause_with_id(std::string_view id);

}  // namespace rdmapin::core
