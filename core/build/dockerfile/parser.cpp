// SPDX-License-Identifier: Apache-2.0
#include "core/build/dockerfile/parser.hpp"

#include <set>

#include "internal/image_config.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

constexpr std::string_view blanks = " \t\v\f\r";

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The first word, and what follows it.
std::pair<std::string, std::string> behead(std::string_view line) {
  const size_t end = std::min(line.find_first_of(blanks), line.size());
  return {std::string(line.substr(0, end)), std::string(trim(line.substr(end)))};
}

/// Takes the leading flags off `rest`, without their quotes and escapes.
Strings take_flags(std::string_view& rest, char escape) {
  Strings flags;
  while (rest.starts_with("--")) {
    std::string flag;
    char closer = '\0';
    for (; !rest.empty() && (closer != '\0' || !contains(blanks, rest.front())); rest.remove_prefix(1)) {
      const char next = rest.front();
      if (next == closer || (closer == '\0' && (next == '"' || next == '\''))) {
        closer = closer == '\0' ? next : '\0';
      } else if (next != escape) {
        flag += next;
      } else if (rest.size() > 1) {
        rest.remove_prefix(1);
        flag += rest.front();
      }
    }
    rest = trim(rest);
    if (flag == "--") break;
    flags.push_back(std::move(flag));
  }
  return flags;
}

/// Returns whether it is written as a JSON list.
Result<bool> add_json_list(Instruction& instruction, const std::string& text) {
  const auto list = text.starts_with('[') ? Json::parse(text) : Error{};
  if (!list) return false;
  for (const Json& item : *list) {
    if (item.type() != BERTH_JSON_STRING) return invalid("a JSON list may hold only strings");
    instruction.arguments.push_back(item.string());
  }
  return instruction.is_json = true;
}

/// NAME=VALUE..., or the older NAME VALUE.
Result<Strings> pairs_in(const std::string& text, char escape) {
  const Strings written = split_words(text, escape);
  if (!written.empty() && !contains(written.front(), '=')) {
    const auto [name, value] = behead(text);
    if (value.empty()) return invalid(quote(text), " has no value");
    return Strings{name, value};
  }
  Strings pairs;
  for (const std::string& item : written) {
    const auto [name, value] = cut(item, '=');
    if (!value) return invalid(quote(item), " is not NAME=VALUE");
    pairs.insert(pairs.end(), {std::string(name), std::string(*value)});
  }
  return pairs;
}

Result<> read_arguments(Instruction& instruction, std::string text, char escape) {
  const auto is_one_of = [&instruction](std::string_view list) { return contains(words(list), instruction.keyword); };
  Strings& arguments = instruction.arguments;
  if (is_one_of("HEALTHCHECK") && !text.empty()) std::tie(arguments.emplace_back(), text) = behead(text);
  if (is_one_of("ADD CMD COPY ENTRYPOINT HEALTHCHECK RUN SHELL VOLUME") && BERTH_TRY(add_json_list(instruction, text)))
    return {};
  if (is_one_of("ENV LABEL")) {
    arguments = BERTH_TRY(pairs_in(text, escape));
  } else if (is_one_of("ARG")) {
    arguments = split_words(text, escape);
  } else if (is_one_of("ADD COPY EXPOSE FROM VOLUME")) {
    arguments = words(text);
  } else if (!text.empty()) {
    arguments.push_back(text);
  }
  return {};
}

Result<Instruction> read_instruction(std::string_view line, char escape) {
  const auto [keyword, after] = behead(trim(line));
  Instruction instruction{.keyword = upper(keyword), .text = std::string(trim(line))};
  std::string_view rest = after;
  instruction.flags = take_flags(rest, escape);
  BERTH_TRY(read_arguments(instruction, std::string(rest), escape).within(printable(instruction.keyword)));
  return instruction;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lines_(split(text, '\n')) {}

  Result<Dockerfile> run() {
    BERTH_TRY(read_directives());
    while (next_ < lines_.size()) {
      line = static_cast<int>(next_) + 1;
      if (is_passed_over(lines_[next_])) {
        ++next_;
        continue;
      }
      const std::string text = read_logical_line();
      if (trim(text).empty()) continue;
      Instruction& instruction = file_.instructions.emplace_back(BERTH_TRY(read_instruction(text, file_.escape)));
      instruction.line = line;
      BERTH_TRY(read_heredocs(instruction));
    }
    return std::move(file_);
  }

  int line = 1;  ///< Of what is being read.

 private:
  static bool is_passed_over(std::string_view text) {
    text = without_leading(text, blanks);
    return text.empty() || text.starts_with('#');
  }

  Result<> read_directives() {
    std::set<std::string> seen;
    for (; next_ < lines_.size() && trim(lines_[next_]).starts_with('#'); ++next_) {
      line = static_cast<int>(next_) + 1;
      const auto [before, after] = cut(trim(lines_[next_]).substr(1), '=');
      const std::string key = lower(trim(before));
      const std::string value(trim(after.value_or("")));
      if (value.empty() || !contains(Strings{"syntax", "escape", "check"}, key)) break;
      if (!seen.insert(key).second) return invalid("the ", key, " directive is given twice");
      if (key == "syntax") std::tie(file_.syntax, file_.syntax_line) = std::pair(behead(value).first, line);
      if (key == "escape" && value != "`" && value != "\\") return invalid("the escape character must be \\ or `");
      if (key == "escape") file_.escape = value.front();
    }
    return {};
  }

  std::string read_logical_line() {
    std::string text;
    while (next_ < lines_.size()) {
      const std::string& piece = lines_[next_++];
      if (is_passed_over(piece)) continue;
      const size_t last = piece.find_last_not_of(blanks);
      const bool goes_on = piece[last] == file_.escape && (last == 0 || piece[last - 1] != file_.escape);
      text += goes_on ? piece.substr(0, last) : piece;
      if (!goes_on) break;
    }
    return text;
  }

  /// Returns whether its end was found.
  bool read_text_of(Heredoc& heredoc) {
    const auto end = std::find_if(lines_.begin() + static_cast<ptrdiff_t>(next_), lines_.end(), [&](const auto& it) {
      return without_leading(it, heredoc.strips_tabs ? "\t" : "") == heredoc.name;
    });
    if (end == lines_.end()) return false;
    while (&lines_[next_++] != &*end) heredoc.written += lines_[next_ - 1] + '\n';
    return true;
  }

  Result<> read_heredocs(Instruction& instruction) {
    const bool is_trigger = instruction.keyword == "ONBUILD" && !instruction.arguments.empty();
    const Instruction owner =
        is_trigger ? BERTH_TRY(read_instruction(instruction.arguments.front(), file_.escape)) : instruction;
    if (owner.is_json || !contains(Strings{"ADD", "COPY", "RUN"}, owner.keyword)) return {};
    const Strings written = split_words(owner.text);
    for (size_t index = 0; index < written.size(); ++index) {
      const bool is_spaced = written[index].ends_with("<<") && index + 1 < written.size();
      auto heredoc = heredoc_in(is_spaced ? written[index] + written[index + 1] : written[index]);
      if (!heredoc) continue;
      if (!read_text_of(*heredoc)) {
        if (is_spaced) continue;  // As in $((1 << 2)).
        return invalid("the here-document has no line ", quote(heredoc->name),
                       " to end it, with no space before or after");
      }
      if (is_trigger) instruction.arguments.front() += cat('\n', heredoc->written, heredoc->name);
      instruction.heredocs.push_back(*std::move(heredoc));
    }
    return {};
  }

  Strings lines_;
  size_t next_ = 0;
  Dockerfile file_;
};

}  // namespace

std::string Heredoc::content() const {
  if (!strips_tabs) return written;
  Strings lines = split(written, '\n');
  for (std::string& line : lines) line = std::string(without_leading(line, "\t"));
  return join(lines, "\n");
}

std::optional<Heredoc> heredoc_in(std::string_view word) {
  word = without_leading(word, "0123456789");
  if (!word.starts_with("<<")) return std::nullopt;
  Heredoc heredoc{.strips_tabs = word.starts_with("<<-")};
  word = without_leading(word.substr(heredoc.strips_tabs ? 3 : 2), blanks);
  if (contains(word, '<') || split_words(word).size() != 1) return std::nullopt;
  char closer = '\0';
  for (size_t at = 0; at < word.size(); ++at) {
    const char next = word[at];
    if (next == closer || (closer == '\0' && (next == '"' || next == '\''))) {
      closer = closer == '\0' ? next : '\0';
      heredoc.expands = false;
    } else {
      heredoc.name += next == '\\' && closer == '\0' && at + 1 < word.size() ? word[++at] : next;
    }
  }
  return heredoc.name.empty() || closer != '\0' ? std::nullopt : std::optional(heredoc);
}

Strings Instruction::values_of(std::string_view flag) const {
  Strings values;
  for (const std::string& written : flags)
    if (const auto [name, value] = cut(written, '='); name == flag) values.emplace_back(value.value_or("true"));
  return values;
}

std::optional<std::string> Instruction::flag(std::string_view name) const {
  const Strings values = values_of(name);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

Result<Dockerfile> parse_dockerfile(std::string_view text, const std::string& name) {
  Parser parser(text);
  auto file = parser.run();
  return name.empty() ? file : std::move(file).within(name, ':', parser.line);
}

}  // namespace berth::build
