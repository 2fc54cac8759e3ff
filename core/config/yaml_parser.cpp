// Builds a Yaml tree from yaml-cpp's events.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <sstream>

#include "core/config/yaml.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

using YAML::anchor_t;
using YAML::Mark;
using YAML::ParserException;

/// Both count aliases as expanded. Real files stay under a hundredth of them.
constexpr size_t max_nodes = 500'000;
constexpr size_t max_text_bytes = size_t{64} << 20;
constexpr size_t max_depth = 64;
/// Of one map or list. Merging two is quadratic.
constexpr size_t max_children = 10'000;

/// yaml-cpp gives the escapes \N and \_ as one byte each, which is not UTF-8.
std::string mend_escapes(const std::string& value) {
  std::string mended;
  int owed = 0;
  for (const char character : value) {
    const auto byte = static_cast<uint8_t>(character);
    if (owed == 0 && (byte == 0x85 || byte == 0xA0)) mended += '\xC2';
    owed = byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : byte >= 0xC0 ? 1 : std::max(owed - 1, 0);
    mended += character;
  }
  return mended;
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, const std::string& file)
      : text_(text), file_(std::make_shared<std::string>(file)) {}

  [[nodiscard]] Place place_of(const Mark& mark) const { return {file_, mark.line + 1, mark.column + 1}; }
  std::vector<Yaml> take() { return std::move(documents_); }

  // yaml-cpp also begins a document wherever the one before cannot go on.
  void OnDocumentStart(const Mark& mark) override {
    if (!documents_.empty() && !text_.substr(std::min<size_t>(mark.pos, text_.size())).starts_with("---"))
      throw ParserException(mark, "this does not continue what is above it; check the indentation");
  }
  void OnDocumentEnd() override { anchors_.clear(); }

  void OnNull(const Mark& mark, anchor_t anchor) override { finish({.place = place_of(mark)}, anchor, mark); }
  void OnScalar(const Mark& mark, const std::string& tag, anchor_t anchor, const std::string& value) override {
    finish({.kind = Yaml::Kind::scalar,
            .place = place_of(mark),
            .text = mend_escapes(value),
            .plain = tag == "?",
            .tag = tag},
           anchor, mark);
  }
  void OnAlias(const Mark& mark, anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw ParserException(mark, "an alias is inside the value that it stands for");
    charge(found->second, open_.size(), mark);
    attach(found->second, mark);
  }
  void OnSequenceStart(const Mark& mark, const std::string& tag, anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(Yaml::Kind::list, mark, anchor, tag);
  }
  void OnMapStart(const Mark& mark, const std::string& tag, anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(Yaml::Kind::map, mark, anchor, tag);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

 private:
  struct Open {
    Yaml node;
    anchor_t anchor;
    Mark mark;
    std::optional<Yaml> key;
    std::map<std::string, int> key_lines;
    std::vector<Yaml> merged;
  };

  void charge(const Yaml& node, size_t depth, const Mark& mark) {
    if (depth > max_depth) throw ParserException(mark, cat("values are nested more than ", max_depth, " deep"));
    bytes_ += node.text.size() + node.key.size();
    if (++nodes_ > max_nodes || bytes_ > max_text_bytes)
      throw ParserException(mark, "the document is too large once its aliases are expanded");
    for (const Yaml& child : node.children) charge(child, depth + 1, mark);
  }

  void begin(Yaml::Kind kind, const Mark& mark, anchor_t anchor, const std::string& tag) {
    open_.push_back({{.kind = kind, .place = place_of(mark), .tag = tag}, anchor, mark});
    charge(open_.back().node, open_.size(), mark);
  }

  void end() {
    Open done = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and earlier merges over later.
    for (Yaml& source : done.merged) {
      for (Yaml& member : source.children)
        if (done.key_lines.emplace(member.key, 0).second) done.node.children.push_back(std::move(member));
    }
    finish(std::move(done.node), done.anchor, done.mark);
  }

  void finish(Yaml node, anchor_t anchor, const Mark& mark) {
    if (anchor != YAML::NullAnchor || node.children.empty()) charge(node, 0, mark);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    attach(std::move(node), mark);
  }

  void attach(Yaml node, const Mark& mark) {
    if (open_.empty()) {
      if (node.kind == Yaml::Kind::scalar) throw ParserException(mark, "expected keys and values");
      if (node.kind != Yaml::Kind::null) documents_.push_back(std::move(node));
    } else if (Open& parent = open_.back(); parent.node.children.size() == max_children) {
      const bool list = parent.node.kind == Yaml::Kind::list;
      throw ParserException(mark,
                            cat(list ? "a list" : "a map", " holds at most ", max_children, list ? " items" : " keys"));
    } else if (parent.node.kind == Yaml::Kind::list) {
      parent.node.children.push_back(std::move(node));
    } else if (!parent.key) {
      if (node.kind != Yaml::Kind::scalar || contains(node.text, '\0'))
        throw ParserException(mark, "a key must be text");
      if (node.plain && !odd_blank(node.text).empty())
        throw ParserException(mark, "YAML knows only plain spaces, and takes any other for part of this key");
      const auto [first, fresh] = parent.key_lines.emplace(node.text, mark.line + 1);
      if (!fresh) throw ParserException(mark, cat("key ", quote(node.text), " is already set on line ", first->second));
      parent.key = std::move(node);
    } else {
      add_member(parent, *std::exchange(parent.key, std::nullopt), std::move(node), mark);
    }
  }

  static void add_member(Open& parent, const Yaml& key, Yaml value, const Mark& mark) {
    if (key.plain && key.text == "<<") {
      parent.merged = value.kind == Yaml::Kind::list ? std::move(value.children) : std::vector{std::move(value)};
      for (const Yaml& source : parent.merged)
        if (source.kind != Yaml::Kind::map) throw ParserException(mark, "<< takes a map, or a list of maps");
      return;
    }
    value.key = key.text;
    value.key_place = key.place;
    // yaml-cpp places a missing value at whatever comes next.
    if (value.kind == Yaml::Kind::null) value.place = key.place;
    parent.node.children.push_back(std::move(value));
  }

  std::string_view text_;
  std::shared_ptr<const std::string> file_;
  std::vector<Yaml> documents_;
  std::vector<Open> open_;
  std::map<anchor_t, Yaml> anchors_;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

/// yaml-cpp's own words rarely point at what pasting and editors do to a file.
std::string likely_cause(const std::string& text, int line_number) {
  const Strings lines = split(text, '\n');
  // It may notice only on the next line that holds something.
  for (int number = std::min(line_number, static_cast<int>(lines.size()) - 1), left = 2; number >= 0 && left > 0;
       --number) {
    const std::string& line = lines[number];
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    --left;
    if (contains(line.substr(0, line.find_first_not_of(" \t")), '\t')) return "; indent with spaces, not tabs";
    if (!odd_blank(line).empty()) return cat("; replace the ", odd_blank(line), " on or just above that line");
    if (line.starts_with("```")) return "; remove the Markdown fence";
  }
  return "";
}

}  // namespace

Result<std::vector<Yaml>> Yaml::parse_all(const std::string& text, const std::string& file_name) {
  constexpr int max_documents = 1000;  // yaml-cpp reports empty documents for ever on some stray punctuation.
  TreeBuilder builder(text, file_name);
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents)
      if (documents == max_documents) return invalid(file_name, ": this is not a YAML document");
  } catch (const YAML::Exception& exception) {
    return invalid(builder.place_of(exception.mark).text(), ": ", printable(exception.msg),
                   likely_cause(text, exception.mark.line));
  }
  return builder.take();
}

Result<Yaml> Yaml::parse(const std::string& text, const std::string& file_name) {
  std::vector<Yaml> documents = BERTH_TRY(parse_all(text, file_name));
  if (documents.size() > 1) return documents[1].error("this file holds only one document");
  if (documents.empty()) return Yaml{.place = {std::make_shared<std::string>(file_name)}};
  return std::move(documents[0]);
}

}  // namespace berth::config
