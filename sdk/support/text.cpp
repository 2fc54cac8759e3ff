// SPDX-License-Identifier: Apache-2.0
#include "support/text.hpp"

#include <cstdint>

#include <algorithm>
#include <numeric>

namespace berth {
namespace {

constexpr std::string_view white_space = " \t\r\n";

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (character == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string shift_range(std::string_view text, char first, char last, char new_first) {
  std::string shifted(text);
  for (char& character : shifted) {
    if (character >= first && character <= last) character = static_cast<char>(character - first + new_first);
  }
  return shifted;
}

}  // namespace

std::pair<std::string_view, std::optional<std::string_view>> cut(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  if (text.empty()) return pieces;
  for (;;) {
    const auto [piece, rest] = cut(text, separator);
    pieces.emplace_back(piece);
    if (!rest) return pieces;
    text = *rest;
  }
}

std::vector<std::string> words(std::string_view text) {
  std::vector<std::string> found;
  for (text = trim(text); !text.empty(); text = trim(text.substr(found.back().size())))
    found.emplace_back(text.substr(0, text.find_first_of(white_space)));
  return found;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) text.append(&piece == pieces.data() ? "" : separator).append(piece);
  return text;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(white_space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(white_space) - first + 1);
}

std::string lower(std::string_view text) { return shift_range(text, 'A', 'Z', 'a'); }
std::string upper(std::string_view text) { return shift_range(text, 'a', 'z', 'A'); }

std::string hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text.append({digits[byte >> 4], digits[byte & 15]});
  return text;
}

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

std::string printable(std::string_view text) {
  std::string safe;
  const auto byte = [text](size_t at) { return at < text.size() ? static_cast<uint8_t>(text[at]) : uint8_t{0}; };
  // U+0080 to U+009F are controls too, and one of them does the work of ESC [.
  const auto begins_control = [&byte](size_t at) { return byte(at) == 0xC2 && (byte(at + 1) & 0xE0) == 0x80; };
  for (size_t at = 0; at < text.size(); ++at) {
    if (byte(at) < ' ' || byte(at) == 0x7F || begins_control(at) || begins_control(at - 1)) {
      safe.append("\\x").append(hex(text.substr(at, 1)));
    } else {
      safe += text[at];
    }
  }
  return safe;
}

std::string quote(std::string_view text) { return std::string(1, '"').append(printable(text)).append(1, '"'); }

std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates) {
  std::optional<std::string> best;
  size_t best_distance = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (word.size() >= candidate.size() + best_distance) continue;
    const size_t distance = edit_distance(lower(word), lower(candidate));
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  if (const auto best = nearest(word, candidates)) return " (did you mean " + quote(*best) + "?)";
  return candidates.empty() ? "" : " (expected one of " + join(candidates) + ")";
}

}  // namespace berth
