#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rdmapin::core {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

using Words = std::initializer_list<std::string_view>;
bool is_one_of(std::string_view word, Words words);

// The trimmed, non-empty parts between any of the separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// Outside text made safe for a terminal and for JSON: control characters and bytes that are not
// UTF-8 become \xNN.
std::string printable(std::string_view text);

// Printable, cut to a readable length, and in single quotes.
std::string quote(std::string_view text);

// The candidate with the smallest edit distance. There must be at least one.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace rdmapin::core
