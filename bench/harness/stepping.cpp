#include "harness/stepping.hpp"

#include <ucontext.h>

#include <atomic>
#include <csignal>

#include "harness/outcome.hpp"

namespace rdmapin::bench {

#ifdef __x86_64__
namespace {

constexpr greg_t kTrapFlag = 0x100;

std::atomic<bool> stepping = false;
std::atomic<std::size_t> instructions_seen = 0;
std::atomic<std::size_t> system_calls_seen = 0;

// With the trap flag set, the processor raises SIGTRAP after each instruction.
void on_step(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  registers[REG_EFL] = stepping ? registers[REG_EFL] | kTrapFlag : registers[REG_EFL] & ~kTrapFlag;
  ++instructions_seen;
  const auto* next = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
  if (next[0] == 0x0f && next[1] == 0x05) ++system_calls_seen;
}

Steps step_through(const std::function<void()>& work) {
  instructions_seen = system_calls_seen = 0;
  stepping = true;
  require(raise(SIGTRAP) == 0, "cannot raise SIGTRAP");
  work();
  stepping = false;
  return {instructions_seen, system_calls_seen};
}

}  // namespace

Steps count_steps(const std::function<void()>& work) {
  struct sigaction action {};
  action.sa_sigaction = on_step;
  action.sa_flags = SA_SIGINFO;
  require(sigaction(SIGTRAP, &action, nullptr) == 0, "cannot handle SIGTRAP");
  const Steps idle = step_through([] {});
  const Steps busy = step_through(work);
  require(busy.instructions > idle.instructions, "the processor does not step");
  return {busy.instructions - idle.instructions, busy.system_calls - idle.system_calls};
}
#else
Steps count_steps(const std::function<void()>& /*work*/) {
  throw Skip("counting instructions needs x86-64");
}
#endif

}  // namespace rdmapin::bench
