// What a trace may have missed.
#include <fmt/core.h>

#include "base/units.hpp"
#include "cli/trace/findings.hpp"

namespace rdmapin::cli {
namespace {

using core::format_size;
using core::trace::Process;
using core::trace::Profile;

// One note for all the processes of which `describe` has something to say.
template <class Describe>
void add_note(const Profile& profile, const char* kind, std::vector<TraceNote>& notes,
              Describe describe) {
  std::string first;
  std::uint64_t others = 0;
  for (const Process& process : profile.processes) {
    const std::string text = describe(process);
    if (text.empty()) continue;
    others += first.empty() ? 0 : 1;
    if (first.empty()) first = fmt::format("{}: {}", name_of(process), text);
  }
  if (others != 0) {
    first += fmt::format(" (likewise in {})", counted(others, "other process", "other processes"));
  }
  if (!first.empty()) notes.push_back({kind, first});
}

std::string unseen_calls(const Process& process) {
  if (process.out_of_sight.count != 0) {
    return fmt::format(
        "{} came through a handle of the program's own (dlopen and dlsym), so their deregistration "
        "cannot be seen. They are not counted as leaks, other calls may be missing, and the peak "
        "may be too high",
        regions(process.out_of_sight));
  }
  if (process.loaded_by_handle && process.registered.count == 0) {
    return "it loaded libibverbs with dlopen, and calls through that handle cannot be seen";
  }
  if (process.pinned_at_exit != 0 && process.registered.count == 0) {
    return fmt::format(
        "it had {} pinned at exit, though no registration was seen: it may have libibverbs linked "
        "in, or pin in another way",
        format_size(process.pinned_at_exit));
  }
  return {};
}

std::string unseen_registrations(const Process& process) {
  if (process.unknown_deregistrations == 0) return {};
  return fmt::format(
      "it deregistered {} whose registration is not in its trace: inherited, imported, of device "
      "memory, or made by another call",
      counted(process.unknown_deregistrations, "region", "regions"));
}

std::string early_end(const Process& process) {
  if (process.exited && !process.cut && process.open_at_end.count == 0) return {};
  const char* const reason =
      process.cut      ? "its trace ends in the middle of a line"
      : process.exited ? "its trace has gaps"
                       : "its trace has no exit: it was killed, still runs, called _exit or exec, "
                         "or the file could not grow";
  return fmt::format("{}. Still registered at that point, and not counted as leaks: {}", reason,
                     regions(process.open_at_end));
}

std::string damage(const Process& process) {
  if (process.damaged_lines == 0) return {};
  return fmt::format("passed over {} of {}",
                     counted(process.damaged_lines, "damaged line", "damaged lines"), process.file);
}

}  // namespace

void add_notes(const Profile& profile, std::vector<TraceNote>& notes) {
  add_note(profile, "unseen", notes, unseen_calls);
  add_note(profile, "unseen", notes, unseen_registrations);
  add_note(profile, "incomplete", notes, early_end);
  add_note(profile, "damaged", notes, damage);
  if (notes.empty() && profile.registered.count == 0 && profile.failed.count == 0) {
    notes.push_back({"nothing",
                     "no registration was seen. Calls are missed in a static or set-user-ID "
                     "program, where LD_PRELOAD is not passed on, and where the folder is not "
                     "writable"});
  }
}

}  // namespace rdmapin::cli
