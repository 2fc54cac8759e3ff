// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/filters.hpp"

#include <regex.h>

#include "core/api/docker/times.hpp"
#include "core/model/protocol/limits.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace berth::api::docker {
namespace {

/// Nested counts, as in (a{99}){99}, are spelt out in memory, and back-references take exponential time.
bool is_cheap(const std::string& pattern) {
  constexpr size_t longest = 256;
  size_t repeats = 0;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '\\' && std::isdigit(static_cast<unsigned char>(pattern[at + 1])) != 0) return false;
    repeats += pattern[at] == '{' ? 4 : pattern[at] == '+' ? 1 : 0;
  }
  return pattern.size() <= longest && repeats < 8;
}

bool has_labels(const Strings& wanted, const StringMap& labels) {
  return std::ranges::all_of(wanted, [&labels](const std::string& item) {
    const auto [key, value] = cut(item, '=');
    const auto found = labels.find(std::string(key));
    return found != labels.end() && value.value_or(found->second) == found->second;
  });
}

}  // namespace

bool matches_pattern(std::string pattern, const std::string& text) {
  if (text.find(pattern) != std::string::npos) return true;
  for (size_t at = 0; (at = pattern.find("\\d", at)) != std::string::npos;) pattern.replace(at, 2, "[0-9]");
  regex_t compiled{};
  if (!is_cheap(pattern) || ::regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const bool found = ::regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&compiled);
  return found;
}

Result<Filters> Filters::parse(std::string_view text, const Strings& known) {
  Filters filters;
  if (text.empty()) return filters;
  const Json all = BERTH_TRY(Json::parse(text, nullptr, max_json_values).within("invalid filter"));
  if (!all.is_null() && all.type() != BERTH_JSON_OBJECT) return invalid("invalid filter: it must be a JSON object");
  for (const Json& filter : all) {
    if (!contains(known, filter.key()))
      return invalid("invalid filter '", printable(filter.key()), '\'', suggestion(filter.key(), known));
    const bool is_list = filter.type() == BERTH_JSON_ARRAY;
    bool well_formed = is_list || filter.type() == BERTH_JSON_OBJECT || filter.is_null();
    for (const Json& item : filter) {
      well_formed = well_formed && item.type() == (is_list ? BERTH_JSON_STRING : BERTH_JSON_BOOLEAN);
      filters.values_[filter.key()].push_back(is_list ? item.string() : item.key());
    }
    if (!well_formed) return invalid("invalid filter '", filter.key(), "': it must be a list of strings");
  }
  return filters;
}

const Strings& Filters::values(const std::string& name) const {
  static const Strings none;
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : none;
}

bool Filters::passes(const std::string& name, const std::function<bool(const std::string&)>& fits) const {
  return !has(name) || std::ranges::any_of(values(name), fits);
}

bool Filters::passes_exactly(const std::string& name, std::string_view actual) const {
  return !has(name) || contains(values(name), actual);
}

bool Filters::passes_pattern(const std::string& name, const std::string& actual) const {
  return passes(name, [&actual](const std::string& pattern) { return matches_pattern(pattern, actual); });
}

bool Filters::passes_labels(const StringMap& labels) const {
  return has_labels(values("label"), labels) && (!has("label!") || !has_labels(values("label!"), labels));
}

Result<std::optional<bool>> Filters::flag(const std::string& name) const {
  std::optional<bool> all;
  for (const std::string& value : values(name)) {
    const bool yes = value == "true" || value == "1";
    if ((!yes && value != "false" && value != "0") || all.value_or(yes) != yes)
      return invalid("invalid filter '", name, '=', printable(value), "': it must be either true or false");
    all = yes;
  }
  return all;
}

Result<std::optional<int64_t>> Filters::time_ns(const std::string& name) const {
  if (values(name).size() > 1) return invalid("invalid filter '", name, "': it may have only one value");
  return has(name) ? parse_moment(values(name).front()).within("invalid filter '", name, '\'') : std::nullopt;
}

}  // namespace berth::api::docker
