// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/variables.hpp"

#include "core/model/protocol/limits.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

constexpr std::string_view name_characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr std::string_view no_break_space = "\u00A0";
constexpr size_t npos = std::string_view::npos;
constexpr int max_nesting = 32;
/// Each line of a file of variables can double the one before.
constexpr size_t max_value_bytes = size_t{2} << 20;
constexpr size_t max_unset_names = 100;
/// Each has the rest of the text searched for its end.
constexpr int max_unbalanced_braces = 100;
/// As in a list that is written out.
constexpr size_t max_command_words = 10'000;

/// Maps of variables, of which the first that has a name wins. Some may be null.
struct VariableLayers {
  std::array<const StringMap*, 3> maps;

  [[nodiscard]] const std::string* find(const std::string& name) const {
    for (const StringMap* map : maps) {
      if (map == nullptr) continue;
      if (const auto found = map->find(name); found != map->end()) return &found->second;
    }
    return nullptr;
  }
};

std::string_view leading_name(std::string_view text) {
  if (text.empty() || (text[0] >= '0' && text[0] <= '9')) return {};
  return text.substr(0, text.find_first_not_of(name_characters));
}

/// Of the brace that closes the one at the start. If a default leaves one open, it is the last on the line.
size_t closing_brace(std::string_view text, int& unbalanced) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '{' ? 1 : text[at] == '}' ? -1 : 0;
    if (depth == 0) return at;
  }
  return ++unbalanced > max_unbalanced_braces ? npos : cut(text, '\n').first.rfind('}');
}

struct Interpolator {
  VariableLayers variables;
  Strings& unset;
  int unbalanced = 0;

  Result<std::string> expand(std::string_view text, int depth) {
    if (depth > max_nesting) return invalid("variables are nested too deeply");
    std::string expanded;
    for (size_t dollar = 0; (dollar = text.find('$')) != npos;) {
      expanded += text.substr(0, dollar);
      text.remove_prefix(dollar + 1);
      size_t used = leading_name(text).size();
      if (text.starts_with('{')) {
        const size_t end = closing_brace(text, unbalanced);
        if (end == npos) return invalid("a ${ is never closed; write $$ for a plain dollar sign");
        expanded += BERTH_TRY(expand_braced(text.substr(1, end - 1), depth));
        used = end + 1;
      } else {
        expanded += used > 0 ? value_of(std::string(text.substr(0, used))) : "$";
        used = text.starts_with('$') ? 1 : used;
      }
      text.remove_prefix(used);
      if (expanded.size() > max_value_bytes) return invalid("a value is larger than ", max_value_bytes, " bytes");
    }
    return expanded.append(text);
  }

  [[nodiscard]] std::string value_of(const std::string& name) const {
    if (const std::string* value = variables.find(name)) return *value;
    if (unset.size() < max_unset_names && !contains(unset, name)) unset.push_back(name);
    return {};
  }

  Result<std::string> expand_braced(std::string_view inside, int depth) {
    const std::string name(leading_name(inside));
    std::string_view rest = inside.substr(name.size());
    if (!name.empty() && rest.empty()) return value_of(name);
    const bool empty_is_unset = rest.starts_with(':');
    if (empty_is_unset) rest.remove_prefix(1);
    if (name.empty() || rest.empty() || !contains(std::string_view("-+?"), rest[0])) {
      return invalid("${", name,
                     "...} is not a variable like ${NAME} or ${NAME:-default}; write $$ for a plain dollar sign");
    }
    const std::string* value = variables.find(name);
    const bool set = value != nullptr && !(empty_is_unset && value->empty());
    if (set && rest[0] != '+') return *value;
    if (!set && rest[0] == '+') return "";
    std::string other = BERTH_TRY(expand(rest.substr(1), depth + 1));
    if (rest[0] != '?') return other;
    return invalid("the variable ", name, " must be set", other.empty() ? "" : ": ", other);
  }
};

/// Without the blanks at its start, the no-break space among them.
std::string_view skip_blanks(std::string_view text, std::string_view blanks = " \t\v\f") {
  while (!text.empty() && (contains(blanks, text[0]) || text.starts_with(no_break_space)))
    text.remove_prefix(text.starts_with(no_break_space) ? no_break_space.size() : 1);
  return text;
}

std::string_view trim_blanks(std::string_view text) {
  for (text = trim(skip_blanks(text)); text.ends_with(no_break_space); text = trim(text))
    text.remove_suffix(no_break_space.size());
  return text;
}

/// Takes what follows a backslash between double quotes, and gives its meaning, ready to be interpolated.
std::string take_escape(std::string_view& text) {
  constexpr std::string_view letters = "abfnrtv\"\\";
  constexpr std::string_view meanings = "\a\b\f\n\r\t\v\"\\";
  const char character = text[0];
  text.remove_prefix(1);
  if (character == '$') return "$$";
  if (character != '0')
    return contains(letters, character) ? cat(meanings[letters.find(character)]) : cat('\\', character);
  // Three octal digits follow \0. Without them, Compose drops the zero.
  const auto code = text.size() < 3 ? std::nullopt : parse_integer<uint8_t>(text.substr(0, 3), 8);
  if (!code) return "\\";
  text.remove_prefix(3);
  const auto byte = [](int bits) { return static_cast<char>(bits); };
  return *code < 0x80 ? cat(byte(*code)) : cat(byte(0xC0 | *code >> 6), byte(0x80 | (*code & 0x3F)));
}

/// Takes a value off the front of `text`, with any dollar signs that must stay doubled.
Result<std::string> take_value(std::string_view& text) {
  text = skip_blanks(text);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    const std::string_view line = cut(text, '\n').first;
    text.remove_prefix(line.size());
    return std::string(trim_blanks(line.substr(0, line.find(" #"))));
  }
  const char mark = text[0];
  std::string value;
  for (text.remove_prefix(1); !text.empty();) {
    const char character = text[0];
    text.remove_prefix(1);
    if (character == mark) return value;
    if (character == '\\' && mark == '"' && !text.empty()) {
      value += take_escape(text);
    } else if (character == '\\' && (text.starts_with(mark) || text.starts_with('\\'))) {
      value += text[0] == mark ? "'" : "\\\\";
      text.remove_prefix(1);
    } else {
      value.append(character == '$' && mark == '\'' ? 2 : 1, character);
    }
  }
  return invalid("a quote is never closed");
}

/// Letters of any script count.
bool is_entry_name(std::string_view name) {
  static const std::string ascii = cat(name_characters, ".-[]");
  return !name.empty() && std::ranges::all_of(name, [](char it) { return ascii.find(it) != npos || (it & 0x80) != 0; });
}

struct EnvFileReader {
  VariableLayers outer;
  StringMap found;
  Budget& budget;

  Result<> set(const std::string& name, std::string value) {
    BERTH_TRY(budget.spend({0, std::ssize(value)}));
    found[name] = std::move(value);
    return found.size() > max_variables ? invalid("there are more than ", max_variables, " variables") : Result<>();
  }

  /// Gives a warning, or else nothing.
  Result<std::string> take_entry(std::string_view& text) {
    if (text.starts_with("export ") || text.starts_with("export\t")) text.remove_prefix(7);
    const size_t end = std::min(text.find_first_of("=:\n"), text.size());
    const std::string name(trim_blanks(text.substr(0, end)));
    if (!is_entry_name(name)) return invalid("expected NAME=VALUE, with no space or sign in the name");
    BERTH_TRY(budget.spend({1, std::ssize(name)}));
    text.remove_prefix(end);
    if (text.empty() || text[0] == '\n') {
      if (const std::string* value = outer.find(name)) BERTH_TRY(set(name, *value));
      return "";
    }
    text.remove_prefix(1);
    const std::string written = BERTH_TRY(take_value(text));
    Strings unset;
    Interpolator interpolator{{{outer.maps[0], outer.maps[1], &found}}, unset};
    BERTH_TRY(set(name, BERTH_TRY(interpolator.expand(written, 0))));
    if (unset.empty()) return "";
    // Without braces it may be the tail of a password.
    if (written.find("${" + unset[0]) != npos)
      return cat(name, ": the variable ", unset[0], " is not set, so it is empty");
    return cat(name,
               ": a $ begins a variable that is not set, so that part is left out; to keep it, put the value in single "
               "quotes");
  }
};

/// Takes `...` or (...) off the front of `text`. It stays one word, just as it is written.
Result<std::string_view> take_substitution(std::string_view& text) {
  const char closer = text[0] == '(' ? ')' : '`';
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1)
    if (text[at] == closer) return std::exchange(text, text.substr(at + 1)).substr(0, at + 1);
  return invalid("a ", text[0], " in the command is never closed");
}

}  // namespace

Result<std::string> interpolate(std::string_view text, const StringMap& variables, Strings& unset) {
  return Interpolator{{{&variables}}, unset}.expand(text, 0);
}

Result<StringMap> parse_env_file(std::string_view text, const StringMap& outer, StringMap earlier,
                                 const EnvFileUse& use) {
  Budget own;
  EnvFileReader reader{{{&outer, use.service}}, std::move(earlier), use.budget != nullptr ? *use.budget : own};
  BERTH_TRY(reader.budget.read_variables(text.size()));
  int64_t line = 1;
  const char* counted = text.data();
  while (!(text = skip_blanks(text, " \t\v\f\r\n")).empty()) {
    line += std::count(std::exchange(counted, text.data()), text.data(), '\n');
    if (text.starts_with('#')) {
      text.remove_prefix(cut(text, '\n').first.size());
      continue;
    }
    const std::string warning = BERTH_TRY(reader.take_entry(text).within("line ", line));
    if (!warning.empty() && use.warnings != nullptr) add_warning(*use.warnings, cat("line ", line, ": ", warning));
  }
  return std::move(reader.found);
}

Result<SplitCommand> split_command(std::string_view text) {
  SplitCommand command;
  bool in_word = false;
  char mark = '\0';
  while (!text.empty()) {
    if (command.words.size() > max_command_words) return invalid("a command has at most ", max_command_words, " words");
    const char character = text[0];
    const auto is_bare = [&](std::string_view these) { return mark == '\0' && contains(these, character); };
    if (is_bare(";&|<>")) {
      // The 2 of 2>file belongs to the operator.
      if (character == '>' && in_word && consists_of(command.words.back(), "0123456789")) command.words.pop_back();
      command.cut_at = character;
      break;
    }
    if (is_bare(" \t\r\n")) {
      in_word = false;
      text.remove_prefix(1);
      continue;
    }
    std::string& word = std::exchange(in_word, true) ? command.words.back() : command.words.emplace_back();
    if (is_bare("`") || (is_bare("(") && word.ends_with('$'))) {
      word += BERTH_TRY(take_substitution(text));
      continue;
    }
    if (is_bare("()")) return invalid("no shell runs this command, so quote its parentheses, or write sh -c '...'");
    text.remove_prefix(1);
    if (character == '\\' && mark != '\'') {
      if (text.empty()) return invalid("the command ends with a backslash");
      word += text[0] == 'n' ? '\n' : text[0] == 't' ? '\t' : text[0];
      text.remove_prefix(1);
    } else if (is_bare("\"'") || (mark != '\0' && character == mark)) {
      mark = mark == '\0' ? character : '\0';
    } else {
      word += character;
    }
  }
  if (mark != '\0') return invalid("a quote in the command is never closed");
  return command;
}

}  // namespace berth::config
