// SPDX-License-Identifier: Apache-2.0
// Builds a Yaml tree from yaml-cpp's events.
#include <malloc.h>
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

/// Ours, as against yaml-cpp's own.
struct Refusal : YAML::ParserException {
  using ParserException::ParserException;
};

/// yaml-cpp reports nothing of a [...] or {...} that could be a key until it has scanned all of it, at up to 240 bytes
/// of memory for each byte. This ends its input early when that has taken too much.
class BoundedInput : public std::stringbuf {
 public:
  explicit BoundedInput(const std::string& text) : std::stringbuf(text, std::ios::in) {}

  /// Says that the parser has reported something.
  void note_progress() { unreported_ = 0; }
  /// How much the parser was given, if that was not all.
  [[nodiscard]] std::optional<size_t> cut_at() const {
    return cut_ ? std::optional<size_t>(gptr() - eback()) : std::nullopt;
  }

 protected:
  std::streamsize xsgetn(char* buffer, std::streamsize size) override {
    constexpr std::streamsize harmless_bytes = 16 << 10;
    constexpr size_t max_scanner_bytes = size_t{24} << 20;
    if (!cut_ && unreported_ >= harmless_bytes) {
      const struct mallinfo2 heap = ::mallinfo2();
      const size_t in_use = heap.uordblks + heap.hblkhd;
      if (!heap_before_) heap_before_ = in_use;
      cut_ = in_use > *heap_before_ + max_scanner_bytes;
    }
    if (unreported_ == 0) heap_before_.reset();
    unreported_ += size;
    return cut_ ? 0 : std::stringbuf::xsgetn(buffer, size);
  }

 private:
  std::streamsize unreported_ = 0;
  std::optional<size_t> heap_before_;
  bool cut_ = false;
};

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::string_view text, const std::string& file, BoundedInput& input, Budget& budget)
      : text_(text), file_(std::make_shared<std::string>(file)), input_(input), budget_(budget) {}

  [[nodiscard]] Place place_of(const Mark& mark) const { return {file_, mark.line + 1, mark.column + 1}; }
  std::vector<Yaml> take() { return std::move(documents_); }

  // yaml-cpp also begins a document wherever the one before cannot go on.
  void OnDocumentStart(const Mark& mark) override {
    if (!documents_.empty() && !text_.substr(std::min<size_t>(mark.pos, text_.size())).starts_with("---"))
      throw Refusal(mark, "this does not continue what is above it; check the indentation");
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
    if (found == anchors_.end()) throw Refusal(mark, "an alias is inside the value that it stands for");
    check_depth(found->second, open_.size(), mark);
    charge(found->second.size(), mark);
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

  static void check_depth(const Yaml& node, size_t depth, const Mark& mark) {
    if (depth > max_depth) throw Refusal(mark, cat("values are nested more than ", max_depth, " deep"));
    for (const Yaml& child : node.children) check_depth(child, depth + 1, mark);
  }

  void charge(const Budget::Size& size, const Mark& mark) {
    input_.note_progress();
    if (const auto spent = budget_.spend(size); !spent) throw Refusal(mark, spent.error().message);
  }

  void begin(Yaml::Kind kind, const Mark& mark, anchor_t anchor, const std::string& tag) {
    open_.push_back({{.kind = kind, .place = place_of(mark), .tag = tag}, anchor, mark});
    check_depth(open_.back().node, open_.size(), mark);
    charge(open_.back().node.size(), mark);
  }

  void end() {
    Open done = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and earlier merges over later.
    for (Yaml& source : done.merged) {
      for (Yaml& member : source.children)
        if (done.key_lines.emplace(member.key, 0).second) done.node.children.push_back(std::move(member));
    }
    done.node.children.shrink_to_fit();
    finish(std::move(done.node), done.anchor, done.mark);
  }

  void finish(Yaml node, anchor_t anchor, const Mark& mark) {
    if (node.kind == Yaml::Kind::scalar || node.kind == Yaml::Kind::null) {
      const bool is_key = !open_.empty() && open_.back().node.kind == Yaml::Kind::map && !open_.back().key;
      charge({is_key ? 0 : 1, node.size().bytes}, mark);
    }
    if (anchor != YAML::NullAnchor) {
      charge(node.size(), mark);
      anchors_[anchor] = node;
    }
    attach(std::move(node), mark);
  }

  void attach(Yaml node, const Mark& mark) {
    if (open_.empty()) {
      if (node.kind == Yaml::Kind::scalar) throw Refusal(mark, "expected keys and values");
      if (node.kind != Yaml::Kind::null) documents_.push_back(std::move(node));
    } else if (Open& parent = open_.back(); parent.node.children.size() == max_children) {
      const bool list = parent.node.kind == Yaml::Kind::list;
      throw Refusal(mark, cat(list ? "a list" : "a map", " holds at most ", max_children, list ? " items" : " keys"));
    } else if (parent.node.kind == Yaml::Kind::list) {
      parent.node.children.push_back(std::move(node));
    } else if (!parent.key) {
      if (node.kind != Yaml::Kind::scalar || contains(node.text, '\0')) throw Refusal(mark, "a key must be text");
      if (node.plain && !odd_blank(node.text).empty())
        throw Refusal(mark, "YAML knows only plain spaces, and takes any other for part of this key");
      const auto [first, fresh] = parent.key_lines.emplace(node.text, mark.line + 1);
      if (!fresh) throw Refusal(mark, cat("key ", quote(node.text), " is already set on line ", first->second));
      parent.key = std::move(node);
    } else {
      add_member(parent, *std::exchange(parent.key, std::nullopt), std::move(node), mark);
    }
  }

  static void add_member(Open& parent, const Yaml& key, Yaml value, const Mark& mark) {
    if (key.plain && key.text == "<<") {
      if (value.kind == Yaml::Kind::list) {
        parent.merged = std::move(value.children);
      } else {
        parent.merged.push_back(std::move(value));
      }
      for (const Yaml& source : parent.merged)
        if (source.kind != Yaml::Kind::map) throw Refusal(mark, "<< takes a map, or a list of maps");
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
  BoundedInput& input_;
  Budget& budget_;
  std::vector<Yaml> documents_;
  std::vector<Open> open_;
  std::map<anchor_t, Yaml> anchors_;
};

/// yaml-cpp's own words rarely point at what pasting and editors do to a file.
std::string likely_cause(const std::string& text, int line_number) {
  size_t end = 0;
  for (int number = 0; number <= line_number && end < text.size(); ++number)
    end = std::min(text.find('\n', end), text.size() - 1) + 1;
  std::string_view above = std::string_view(text).substr(0, end);
  // It may notice only on the next line that holds something.
  for (int left = 2; left > 0 && !above.empty();) {
    if (above.ends_with('\n')) above.remove_suffix(1);
    const std::string_view line = above.substr(above.rfind('\n') + 1);
    above.remove_suffix(line.size());
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    --left;
    if (contains(line.substr(0, line.find_first_not_of(" \t")), '\t')) return "; indent with spaces, not tabs";
    if (!odd_blank(line).empty()) return cat("; replace the ", odd_blank(line), " on or just above that line");
    if (line.starts_with("```")) return "; remove the Markdown fence";
  }
  return "";
}

}  // namespace

Result<std::vector<Yaml>> Yaml::parse_all(const std::string& text, const std::string& file_name, Budget& budget) {
  constexpr int max_documents = 1000;  // yaml-cpp reports empty documents for ever on some stray punctuation.
  BERTH_TRY(budget.read_yaml(text.size()).within(file_name));
  BoundedInput input(text);
  TreeBuilder builder(text, file_name, input, budget);
  const auto explain = [&](const YAML::Exception& exception) {
    return invalid(builder.place_of(exception.mark).text(), ": ", printable(exception.msg),
                   likely_cause(text, exception.mark.line));
  };
  try {
    std::istream stream(&input);
    YAML::Parser parser(stream);
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents)
      if (documents == max_documents) return invalid(file_name, ": this is not a YAML document");
  } catch (const Refusal& refusal) {
    return explain(refusal);
  } catch (const YAML::Exception& exception) {
    if (!input.cut_at()) return explain(exception);
  }
  if (!input.cut_at()) return builder.take();
  const std::string_view given = std::string_view(text).substr(0, *input.cut_at());
  return invalid(file_name, ':', std::ranges::count(given, '\n') + 1,
                 ": a list or map in brackets is too large; write it with indentation, one entry on each line");
}

Result<Yaml> Yaml::parse(const std::string& text, const std::string& file_name) {
  Budget budget;
  std::vector<Yaml> documents = BERTH_TRY(parse_all(text, file_name, budget));
  if (documents.size() > 1) return documents[1].error("this file holds only one document");
  if (documents.empty()) return Yaml{.place = {std::make_shared<std::string>(file_name)}};
  return std::move(documents[0]);
}

}  // namespace berth::config
