// SPDX-License-Identifier: Apache-2.0
// Small operations on strings.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

/// Keeps empty pieces. An empty text has none.
std::vector<std::string> split(std::string_view text, char separator);
/// The pieces between runs of white space.
std::vector<std::string> words(std::string_view text);
/// What comes before the first separator, and what comes after it if there is one.
std::pair<std::string_view, std::optional<std::string_view>> cut(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator = ", ");
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string hex(std::string_view bytes);
bool consists_of(std::string_view text, std::string_view characters);

/// With control characters escaped, so that it stays on one line and cannot steer a terminal.
std::string printable(std::string_view text);
/// Printable, in double quotes.
std::string quote(std::string_view text);

/// The candidate that `word` is most likely a misspelling of.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates);
/// ` (did you mean "x"?)`, or else the candidates.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

template <class Container, class Value>
bool contains(const Container& container, const Value& value) {
  for (const auto& item : container) {
    if (item == value) return true;
  }
  return false;
}

/// The whole text as a number.
template <class Number>
std::optional<Number> parse_integer(std::string_view text, int base = 10) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace berth
