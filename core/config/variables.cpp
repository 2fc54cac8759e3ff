#include "core/config/variables.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view name_characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
constexpr size_t npos = std::string_view::npos;
constexpr int max_nesting = 32;
/// Each line of a file of variables can double the one before.
constexpr size_t max_value_bytes = size_t{2} << 20;

std::string_view leading_name(std::string_view text) {
  if (text.empty() || (text[0] >= '0' && text[0] <= '9')) return {};
  return text.substr(0, text.find_first_not_of(name_characters));
}

/// Of the brace that closes the one at the start.
size_t closing_brace(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += text[at] == '{' ? 1 : text[at] == '}' ? -1 : 0;
    if (depth == 0) return at;
  }
  return npos;
}

class Interpolator {
 public:
  Interpolator(const StringMap& variables, Strings& unset) : variables_(variables), unset_(unset) {}

  Result<std::string> expand(std::string_view text, int depth) {
    if (depth > max_nesting) return invalid("variables are nested too deeply");
    std::string expanded;
    for (size_t dollar = 0; (dollar = text.find('$')) != npos;) {
      expanded += text.substr(0, dollar);
      text.remove_prefix(dollar + 1);
      size_t used = leading_name(text).size();
      if (text.starts_with('{')) {
        const size_t end = closing_brace(text);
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

 private:
  std::string value_of(const std::string& name) {
    if (variables_.contains(name)) return variables_.at(name);
    if (!contains(unset_, name)) unset_.push_back(name);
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
    const bool set = variables_.contains(name) && !(empty_is_unset && variables_.at(name).empty());
    if (set && rest[0] != '+') return variables_.at(name);
    if (!set && rest[0] == '+') return "";
    std::string other = BERTH_TRY(expand(rest.substr(1), depth + 1));
    if (rest[0] != '?') return other;
    return invalid("the variable ", name, " must be set", other.empty() ? "" : ": ", other);
  }

  const StringMap& variables_;
  Strings& unset_;
};

/// What a backslash and a character stand for between double quotes, ready to be interpolated.
std::string unescaped(char character) {
  constexpr std::string_view letters = "abfnrtv\"\\";
  constexpr std::string_view meanings = "\a\b\f\n\r\t\v\"\\";
  if (character == '$') return "$$";
  return contains(letters, character) ? cat(meanings[letters.find(character)]) : cat('\\', character);
}

/// Takes a value off the front of `text`, with any dollar signs that must stay doubled.
Result<std::string> take_value(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    const std::string_view line = cut(text, '\n').first;
    text.remove_prefix(line.size());
    return std::string(trim(line.substr(0, line.find(" #"))));
  }
  const char mark = text[0];
  std::string value;
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at] == mark) {
      text.remove_prefix(at + 1);
      return value;
    }
    if (text[at] == '\\' && at + 1 < text.size() && (mark == '"' || text[at + 1] == mark)) {
      value += mark == '"' ? unescaped(text[++at]) : cat(text[++at]);
    } else {
      value.append(text[at] == '$' && mark == '\'' ? 2 : 1, text[at]);
    }
  }
  return invalid("a quote is never closed");
}

Result<> take_entry(std::string_view& text, const StringMap& outer, StringMap& visible, StringMap& found) {
  if (text.starts_with("export ") || text.starts_with("export\t")) text.remove_prefix(7);
  const size_t end = std::min(text.find_first_of("=:\n"), text.size());
  const std::string name(trim(text.substr(0, end)));
  if (!consists_of(name, cat(name_characters, ".-[]"))) return invalid("expected NAME=VALUE");
  text.remove_prefix(end);
  if (text.empty() || text[0] == '\n') {
    if (outer.contains(name)) found[name] = outer.at(name);
    return {};
  }
  text.remove_prefix(1);
  Strings unset;
  found[name] = BERTH_TRY(interpolate(BERTH_TRY(take_value(text)), visible, unset));
  if (!outer.contains(name)) visible[name] = found[name];
  return {};
}

}  // namespace

Result<std::string> interpolate(std::string_view text, const StringMap& variables, Strings& unset) {
  return Interpolator(variables, unset).expand(text, 0);
}

Result<StringMap> parse_env_file(std::string_view text, const StringMap& outer) {
  StringMap found;
  StringMap visible = outer;
  for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest)) {
    const char* start = rest.data();
    if (rest.starts_with('#')) {
      rest.remove_prefix(cut(rest, '\n').first.size());
    } else if (const auto taken = take_entry(rest, outer, visible, found); !taken) {
      return taken.error().within("line ", std::count(text.data(), start, '\n') + 1);
    }
  }
  return found;
}

Result<Strings> split_command(std::string_view text) {
  Strings parts;
  bool in_word = false;
  char mark = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (mark == 0 && contains(std::string_view(" \t\r\n"), character)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) parts.emplace_back();
    if (character == '\\' && mark != '\'') {
      if (++at == text.size()) return invalid("the command ends with a backslash");
      parts.back() += text[at];
    } else if (mark != 0 ? character == mark : character == '"' || character == '\'') {
      mark = mark == 0 ? character : '\0';
    } else {
      parts.back() += character;
    }
  }
  if (mark != 0) return invalid("a quote in the command is never closed");
  return parts;
}

}  // namespace berth
