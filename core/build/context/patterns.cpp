// SPDX-License-Identifier: Apache-2.0
#include "core/build/context/patterns.hpp"

#include <fnmatch.h>

#include "core/base/text_file.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::build {
namespace {

constexpr std::string_view any_folders = "**";

enum class Fit { none, so_far, whole };

/// A pattern that matches a folder above the path is a whole fit too.
Fit fit_of(const Strings& parts, const Strings& names) {
  std::vector<bool> reached(parts.size() + 1);
  reached[0] = true;
  for (const std::string& name : names) {
    std::vector<bool> next(reached.size());
    bool goes_on = false;
    for (size_t part = 0; part < parts.size(); ++part) {
      if (!reached[part]) continue;
      if (parts[part] == any_folders) {
        reached[part + 1] = next[part] = goes_on = true;
      } else if (matches_name(parts[part], name)) {
        next[part + 1] = goes_on = true;
      }
    }
    if (next.back() || !goes_on) return goes_on ? Fit::whole : Fit::none;
    reached = std::move(next);
  }
  return Fit::so_far;
}

bool has_open_bracket(std::string_view pattern) {
  bool is_open = false;
  for (size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2U : 1U)
    is_open = pattern[at] == '[' || (is_open && pattern[at] != ']');
  return is_open;
}

}  // namespace

bool matches_name(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool has_wildcard(std::string_view pattern) {
  for (size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2U : 1U)
    if (contains(std::string_view("*?["), pattern[at])) return true;
  return false;
}

Result<> PathFilter::add(std::string_view pattern) {
  pattern = trim(pattern);
  Rule rule{.admits = pattern.starts_with('!')};
  if (pattern == "!") return invalid("a ! needs a pattern after it");
  if (has_open_bracket(pattern)) return invalid("the pattern ", quote(pattern), " has a [ that is not closed");
  for (const std::string& part : split(clean_path(trim(pattern.substr(rule.admits ? 1 : 0))), '/')) {
    // As in **.log.
    if (part.starts_with(any_folders) && part != any_folders) rule.parts.emplace_back(any_folders);
    rule.parts.push_back(part);
  }
  if (rule.parts.empty()) return {};
  if (rule.parts.back() == any_folders) rule.parts.back() = "*";
  rules_.push_back(std::move(rule));
  return {};
}

Result<PathFilter> PathFilter::of(const Strings& patterns) {
  PathFilter filter;
  for (const std::string& pattern : patterns) BERTH_TRY(filter.add(pattern));
  return filter;
}

Result<PathFilter> PathFilter::from_ignore_file(std::string_view text, const std::string& name) {
  PathFilter filter;
  filter.is_ignore_file_ = true;
  const Strings lines = split(BERTH_TRY(normalise_text(text).within(name)), '\n');
  for (size_t index = 0; index < lines.size(); ++index)
    if (!lines[index].starts_with('#')) BERTH_TRY(filter.add(lines[index]).within(name, ':', index + 1));
  return filter;
}

const PathFilter::Rule* PathFilter::rule_for(const Strings& names) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule)
    if (fit_of(rule->parts, names) == Fit::whole) return &*rule;
  return nullptr;
}

bool PathFilter::excludes(const std::string& path) const {
  const Rule* rule = rules_.empty() ? nullptr : rule_for(split(path, '/'));
  return rule != nullptr && !rule->admits;
}

bool PathFilter::names_below(const std::string& folder) const {
  return std::ranges::any_of(
      rules_, [&folder](const Rule& it) { return it.admits && join(it.parts, "/").starts_with(folder + '/'); });
}

bool PathFilter::may_admit_below(const std::string& folder) const {
  const Strings names = split(folder, '/');
  if (const Rule* rule = rule_for(names);
      is_ignore_file_ && rule != nullptr && !consists_of(join(rule->parts, ""), "*"))
    return names_below(folder);
  return std::ranges::any_of(rules_,
                             [&names](const Rule& it) { return it.admits && fit_of(it.parts, names) != Fit::none; });
}

}  // namespace berth::build
