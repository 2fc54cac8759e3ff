// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/file_mode.hpp"

#include "support/text.hpp"

namespace berth::build {
namespace {

/// For everyone alike.
std::optional<mode_t> bits_of(char letter, mode_t mode) {
  const std::map<char, mode_t> bits{{'r', 0444},
                                    {'w', 0222},
                                    {'x', 0111},
                                    {'X', S_ISDIR(mode) || (mode & 0111) != 0 ? 0111 : 0},
                                    {'s', 06000},
                                    {'t', 01000},
                                    {'u', (mode >> 6 & 7) * 0111},
                                    {'g', (mode >> 3 & 7) * 0111},
                                    {'o', (mode & 7) * 0111}};
  return bits.contains(letter) ? std::optional(bits.at(letter)) : std::nullopt;
}

std::optional<mode_t> apply_clause(mode_t mode, std::string_view clause) {
  constexpr std::string_view operators = "+-=";
  const std::map<char, mode_t> classes{{'u', 04700}, {'g', 02070}, {'o', 01007}, {'a', 07777}};
  mode_t who = 0;
  for (; !clause.empty() && classes.contains(clause.front()); clause.remove_prefix(1))
    who |= classes.at(clause.front());
  if (who == 0) who = 07777;
  if (clause.empty() || !contains(operators, clause.front())) return std::nullopt;
  while (!clause.empty()) {
    const char operation = clause.front();
    mode_t bits = 0;
    for (clause.remove_prefix(1); !clause.empty() && !contains(operators, clause.front()); clause.remove_prefix(1)) {
      const auto more = bits_of(clause.front(), mode);
      if (!more) return std::nullopt;
      bits |= *more & who;
    }
    mode = operation == '+' ? mode | bits : operation == '-' ? mode & ~bits : (mode & ~who) | bits;
  }
  return mode;
}

}  // namespace

Result<mode_t> change_mode(mode_t mode, std::string_view change) {
  if (const auto exact = parse_integer<mode_t>(change, 8); exact && *exact <= 07777) return (mode & S_IFMT) | *exact;
  for (const std::string& clause : split(change, ',')) {
    const auto changed = apply_clause(mode, clause);
    if (!changed) return invalid(quote(change), " is not a mode like 755 or u=rwX,go=rX");
    mode = *changed;
  }
  return mode;
}

}  // namespace berth::build
