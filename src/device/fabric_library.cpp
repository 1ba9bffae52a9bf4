#include "device/fabric_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/text.hpp"

namespace rdmapin::core {
namespace {

constexpr const char* kFile = "libfabric.so.1";

bool belongs_to_psm(const struct sigaction& action) {
  Dl_info owner{};
  if (dladdr(reinterpret_cast<void*>(action.sa_sigaction), &owner) == 0) return false;
  const std::string_view file = owner.dli_fname != nullptr ? owner.dli_fname : "";
  return file.find("libinfinipath") != std::string_view::npos;
}

// A libfabric with the psm provider brings libinfinipath, whose constructor takes these signals
// over, to write a backtrace file and exit. They are the program's, so it gets them back.
void* load_keeping_signal_handlers() {
  constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
  std::array<struct sigaction, kSignals.size()> before{};
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &before[i]);
  void* const library = dlopen(kFile, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    struct sigaction now {};
    sigaction(kSignals[i], nullptr, &now);
    if (belongs_to_psm(now)) sigaction(kSignals[i], &before[i], nullptr);
  }
  return library;
}

template <class Function>
bool bind(void* library, const char* name, const char* version, Function& function) {
  function = reinterpret_cast<Function>(dlvsym(library, name, version));
  return function != nullptr;
}

Result<FabricLibrary> load() {
  FabricLibrary calls;
  void* const library = load_keeping_signal_handlers();
  // A symbol's version fixes the layout of fi_info. These are those of libfabric 1.9.
  if (library != nullptr && bind(library, "fi_version", "FABRIC_1.0", calls.version) &&
      bind(library, "fi_getinfo", "FABRIC_1.3", calls.getinfo) &&
      bind(library, "fi_dupinfo", "FABRIC_1.3", calls.dupinfo) &&
      bind(library, "fi_freeinfo", "FABRIC_1.3", calls.freeinfo) &&
      bind(library, "fi_fabric", "FABRIC_1.1", calls.fabric)) {
    return calls;
  }
  const char* const reason = dlerror();
  return Error{-ENODEV, Cause::no_device,
               fmt::format("libfabric does not load: {}", printable(reason ? reason : kFile)),
               "install libfabric 1.9 or later (libfabric1), or put its folder in LD_LIBRARY_PATH"};
}

}  // namespace

const Result<FabricLibrary>& fabric_library() {
  static const Result<FabricLibrary> library = load();
  return library;
}

}  // namespace rdmapin::core
