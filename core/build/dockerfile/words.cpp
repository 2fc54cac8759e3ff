// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/words.hpp"

#include "core/build/dockerfile/value_patterns.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

/// What the kernel allows for one variable. It also stops a value that doubles with each line.
constexpr size_t longest_value = size_t{128} << 10;

bool is_blank(char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || (letter & 0x80) != 0;
}

/// A text, and the words that it falls into.
struct Expanded {
  std::string text;
  Strings words{1};

  void add_whole(std::string_view piece) {
    text += piece;
    words.back() += piece;
  }
  void add(std::string_view piece) {
    text += piece;
    for (const char letter : piece) {
      if (!is_blank(letter)) words.back() += letter;
      if (is_blank(letter) && !words.back().empty()) words.emplace_back();
    }
  }
};

class WordExpansion {
 public:
  WordExpansion(std::string_view text, const Strings& environment, char escape, bool has_quotes)
      : rest_(text), environment_(environment), escape_(escape), has_quotes_(has_quotes) {}

  /// Up to and over `end`, or with none, all the rest. A pattern `keeps_escapes`.
  Result<Expanded> read(std::optional<char> end = {}, size_t depth = 0, bool keeps_escapes = false) {
    constexpr size_t deepest = 32;
    if (depth > deepest) return invalid("variables are nested too deeply");
    Expanded found;
    while (!rest_.empty()) {
      const char next = take();
      if (next == end) return found;
      if (next == escape_) {
        if (keeps_escapes) found.add_whole({&next, 1});
        if (!rest_.empty()) found.add_whole(std::string(1, take()));
      } else if (next == '$') {
        found.add(BERTH_TRY(read_variable(depth)));
      } else if (next == '"' && has_quotes_) {
        found.add_whole(BERTH_TRY(read_quoted(depth)));
      } else if (next == '\'' && has_quotes_) {
        const auto [inside, after] = cut(rest_, '\'');
        if (!after) return invalid("a ' is not closed");
        found.add_whole(inside);
        rest_ = *after;
      } else {
        found.add({&next, 1});
      }
      BERTH_TRY(check_length(found.text));
    }
    if (end) return invalid(end == '/' ? "a ${NAME/PATTERN/WORD} lacks its second /" : "a ${ is not closed");
    return found;
  }

 private:
  char take() { return std::exchange(rest_, rest_.substr(1)).front(); }
  bool skip(char wanted) { return rest_.starts_with(wanted) && take() == wanted; }

  [[nodiscard]] Result<> check_length(const std::string& text) const {
    return text.size() > longest_ ? invalid("a value is longer than ", longest_, " bytes") : Result<>();
  }

  Result<std::string> read_quoted(size_t depth) {
    std::string text;
    while (!rest_.empty()) {
      const char next = take();
      if (next == '"') return text;
      const bool escapes = next == escape_ && !rest_.empty() && contains(cat("\"$", escape_), rest_.front());
      text += next == '$' ? BERTH_TRY(read_variable(depth + 1)) : std::string(1, escapes ? take() : next);
      BERTH_TRY(check_length(text));
    }
    return invalid("a \" is not closed");
  }

  /// As in a shell, $1 and $@ are variables too.
  std::string read_name() {
    if (!rest_.empty() && contains(std::string_view("@*#?-$!"), rest_.front())) return {take()};
    const auto belongs = !rest_.empty() && is_digit(rest_.front()) ? is_digit : is_name_letter;
    std::string name;
    while (!rest_.empty() && belongs(rest_.front())) name += take();
    return name;
  }

  Result<std::string> read_variable(size_t depth) {
    const bool braced = skip('{');
    const std::string name = read_name();
    if (name.empty() && !braced) return "$";
    if (rest_.empty() && braced) return invalid("a ${ is not closed");
    if (name.empty()) return invalid("a ${ has no variable's name after it");
    std::optional<std::string> value = value_in(environment_, name);
    if (!braced || skip('}')) return value.value_or("");
    if (contains(std::string_view("#%/"), rest_.front())) return read_edit(value.value_or(""), depth);
    if (skip(':') && value == "") value.reset();
    const char form = rest_.empty() ? '-' : take();
    if (form != '-' && form != '+' && form != '?')
      return invalid("in ${", name, "...}, only :-, :+, :?, -, +, ?, #, % and / are supported");
    const std::string word = BERTH_TRY(read('}', depth + 1)).text;
    if (form == '?' && !value) return invalid(name, ": ", word.empty() ? "it is not set" : printable(word));
    if (form == '+') return value ? word : "";
    return value.value_or(word);
  }

  Result<std::string> read_edit(const std::string& value, size_t depth) {
    const char form = take();
    const bool doubled = skip(form);
    const std::string pattern = BERTH_TRY(read(form == '/' ? '/' : '}', depth + 1, true)).text;
    if (form == '#') return without_prefix(value, pattern, doubled);
    if (form == '%') return without_suffix(value, pattern, doubled);
    return with_replacement(value, pattern, BERTH_TRY(read('}', depth + 1, true)).text, doubled);
  }

  std::string_view rest_;
  const Strings& environment_;
  char escape_;
  bool has_quotes_;
  size_t longest_ = longest_value + rest_.size();
};

}  // namespace

Strings split_words(std::string_view text, char escape) {
  Strings found(1);
  char closer = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at];
    if (closer == '\0' && is_blank(next)) {
      if (!found.back().empty()) found.emplace_back();
    } else if (next == escape && closer != '\'') {
      if (++at < text.size()) found.back() += {next, text[at]};
    } else {
      found.back() += next;
      if (next == '"' || next == '\'') closer = closer == '\0' ? next : closer == next ? '\0' : closer;
    }
  }
  if (found.back().empty()) found.pop_back();
  return found;
}

Result<std::string> expand_word(std::string_view word, const Strings& environment, char escape) {
  return BERTH_TRY(WordExpansion(word, environment, escape, true).read()).text;
}

Result<Strings> expand_words(std::string_view text, const Strings& environment, char escape) {
  Strings found = BERTH_TRY(WordExpansion(text, environment, escape, true).read()).words;
  if (found.back().empty()) found.pop_back();
  return found;
}

Result<std::string> expand_document(std::string_view text, const Strings& environment) {
  return BERTH_TRY(WordExpansion(text, environment, usual_escape, false).read()).text;
}

std::optional<std::string> value_in(const Strings& environment, std::string_view name) {
  for (auto item = environment.rbegin(); item != environment.rend(); ++item)
    if (const auto [key, value] = cut(*item, '='); key == name) return std::string(value.value_or(""));
  return std::nullopt;
}

void set_variable(Strings& environment, std::string_view name, std::string_view value) {
  const auto old = std::find_if(environment.rbegin(), environment.rend(),
                                [name](const std::string& it) { return cut(it, '=').first == name; });
  (old != environment.rend() ? *old : environment.emplace_back()) = cat(name, '=', value);
}

}  // namespace berth::build
