// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/value_patterns.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <vector>

namespace berth::build {
namespace {

using boost::locale::conv::utf_to_utf;

// Beyond Unicode, so that no character is taken for them.
constexpr char32_t any_text = 0x110000;
constexpr char32_t any_letter = 0x110001;

std::u32string letters_of(std::string_view text) { return utf_to_utf<char32_t>(text.begin(), text.end()); }

class ValuePattern {
 public:
  explicit ValuePattern(std::string_view written) {
    const std::u32string letters = letters_of(written);
    for (size_t at = 0; at < letters.size(); ++at) {
      const char32_t next = letters[at];
      const bool escapes = next == '\\' && at + 1 < letters.size();
      parts_ += escapes ? letters[++at] : next == '*' ? any_text : next == '?' ? any_letter : next;
    }
  }

  void reverse() { std::ranges::reverse(parts_); }

  /// How much of the text's start it matches.
  Result<std::optional<size_t>> match(std::u32string_view text, bool longest) {
    std::optional<size_t> length;
    std::vector<bool> reached(parts_.size() + 1);
    reached[0] = true;
    for (size_t at = 0;; ++at) {
      if ((work_ += reached.size()) > most_work) return invalid("a pattern takes too long to match");
      std::vector<bool> next(reached.size());
      for (size_t part = 0; part < parts_.size(); ++part) {
        if (!reached[part]) continue;
        if (parts_[part] == any_text) reached[part + 1] = next[part] = true;
        if (at < text.size() && (parts_[part] == any_letter || parts_[part] == text[at])) next[part + 1] = true;
      }
      if (reached.back()) length = at;
      if (at == text.size() || (length && !longest) || std::count(next.begin(), next.end(), true) == 0) return length;
      reached = std::move(next);
    }
  }

 private:
  static constexpr size_t most_work = 2'000'000;

  std::u32string parts_;
  size_t work_ = 0;
};

}  // namespace

Result<std::string> without_prefix(std::string_view value, std::string_view pattern, bool longest) {
  const std::u32string text = letters_of(value);
  return utf_to_utf<char>(text.substr(BERTH_TRY(ValuePattern(pattern).match(text, longest)).value_or(0)));
}

Result<std::string> without_suffix(std::string_view value, std::string_view pattern, bool longest) {
  const std::u32string text = letters_of(value);
  ValuePattern backwards(pattern);
  backwards.reverse();
  const size_t length = BERTH_TRY(backwards.match(std::u32string(text.rbegin(), text.rend()), longest)).value_or(0);
  return utf_to_utf<char>(text.substr(0, text.size() - length));
}

Result<std::string> with_replacement(std::string_view value, std::string_view pattern, std::string_view replacement,
                                     bool every) {
  constexpr size_t longest_result = size_t{1} << 20;
  const std::u32string text = letters_of(value);
  ValuePattern wanted(pattern);
  std::string edited;
  std::optional<size_t> last_end;
  for (size_t at = 0; at <= text.size() && edited.size() < longest_result;) {
    const auto length = BERTH_TRY(wanted.match(std::u32string_view(text).substr(at), true));
    if (length && (*length > 0 || last_end != at)) {
      edited += replacement;
      last_end = at += *length;
      if (!every) return edited + utf_to_utf<char>(text.substr(at));
    } else {
      edited += utf_to_utf<char>(text.substr(at++, 1));
    }
  }
  return edited;
}

}  // namespace berth::build
