// SPDX-License-Identifier: Apache-2.0
#include "core/images/shell_words.hpp"

#include "support/text.hpp"

namespace berth::images {
namespace {

class WordExpansion {
 public:
  WordExpansion(std::string_view word, const Strings& environment) : rest_(word), environment_(environment) {}

  /// Up to and over `end`, or with none, all the rest.
  Result<std::string> read(std::optional<char> end, size_t depth) {
    constexpr size_t deepest = 32;
    if (depth > deepest) return invalid("variables are nested too deeply");
    std::string text;
    const bool quoted = end == '"';
    while (!rest_.empty()) {
      const char next = take();
      if (next == end) return text;
      if (next == '\\' && !rest_.empty() && (!quoted || contains(std::string_view("\"$\\"), rest_.front()))) {
        text += take();
      } else if (next == '$') {
        text += BERTH_TRY(read_variable(depth));
      } else if (next == '"') {
        text += BERTH_TRY(read('"', depth + 1));
      } else if (next == '\'' && !quoted) {
        const auto [inside, after] = cut(rest_, '\'');
        if (!after) return invalid("a ' is not closed");
        text += inside;
        rest_ = *after;
      } else {
        text += next;
      }
      if (text.size() > longest) return invalid("a value is longer than ", longest, " bytes");
    }
    if (end) return invalid(quoted ? "a \" is not closed" : "a ${ is not closed");
    return text;
  }

 private:
  /// What the kernel allows for one variable. It also stops a value that doubles with each line.
  static constexpr size_t longest = size_t{128} << 10;

  char take() { return std::exchange(rest_, rest_.substr(1)).front(); }
  bool skip(char wanted) { return rest_.starts_with(wanted) && take() == wanted; }

  Result<std::string> read_variable(size_t depth) {
    const bool braced = skip('{');
    std::string name;
    while (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_.front())) != 0 || rest_.front() == '_'))
      name += take();
    if (name.empty() && !braced) return "$";
    if (name.empty()) return invalid("a ${ has no variable's name after it");
    std::optional<std::string> value;
    for (const std::string& item : environment_)
      if (const auto [key, text] = cut(item, '='); key == name) value = text.value_or("");
    if (!braced || skip('}')) return value.value_or("");
    if (skip(':') && value == "") value.reset();
    const char form = rest_.empty() ? '-' : take();
    if (form != '-' && form != '+' && form != '?') return invalid("in ${", name, "...}, only -, + and ? are supported");
    const std::string word = BERTH_TRY(read('}', depth + 1));
    if (form == '?' && !value) return invalid(name, ": ", word.empty() ? "it is not set" : printable(word));
    if (form == '+') return value ? word : "";
    return value.value_or(word);
  }

  std::string_view rest_;
  const Strings& environment_;
};

}  // namespace

Strings split_words(std::string_view text) {
  Strings found(1);
  char closer = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (closer == '\0' && std::isspace(static_cast<unsigned char>(next)) != 0) {
      if (!found.back().empty()) found.emplace_back();
      continue;
    }
    found.back() += next;
    if (next == '\\' && closer != '\'' && at + 1 < text.size()) {
      found.back() += text[++at];
    } else if (closer != '\0') {
      if (next == closer) closer = '\0';
    } else if (next == '"' || next == '\'') {
      closer = next;
    } else if (text.substr(at).starts_with("${")) {
      closer = '}';
    }
  }
  if (found.back().empty()) found.pop_back();
  return found;
}

Result<std::string> expand_word(std::string_view word, const Strings& environment) {
  return WordExpansion(word, environment).read(std::nullopt, 0);
}

}  // namespace berth::images
