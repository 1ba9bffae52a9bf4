// Runs a command under the preload, and ends the way that it ended.
#pragma once

#include <string>
#include <vector>

namespace rdmapin::cli {

// Waits for the command, handing on the signals that come meanwhile. Returns its wait status.
int run_traced(std::vector<std::string> command, const std::string& folder, const std::string& run);

// Exits with that status, or dies of that signal.
[[noreturn]] void end_like(int wait_status);

// Pointers into the words, and a null after them.
std::vector<char*> argument_vector(std::vector<std::string>& words);

}  // namespace rdmapin::cli
