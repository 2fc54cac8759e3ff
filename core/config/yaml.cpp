// SPDX-License-Identifier: Apache-2.0
#include "core/config/yaml.hpp"

#include "core/base/text_file.hpp"
#include "support/text.hpp"

namespace berth::config {
namespace {

Result<> each_child(const Yaml& node, Yaml::Kind kind, std::string_view wanted, const Yaml::Visit& visit) {
  if (node.kind != kind && node.kind != Yaml::Kind::null) {
    const std::string_view odd = odd_blank(node.text);
    return node.error("expected ", wanted, odd.empty() ? "" : cat("; replace each ", odd, " here with a plain space"));
  }
  for (const Yaml& child : node.children) BERTH_TRY(visit(child));
  return {};
}

}  // namespace

std::string_view odd_blank(std::string_view text) {
  const std::initializer_list<std::pair<std::string_view, std::string_view>> blanks{
      {"\u00A0", "no-break space"},   {"\u202F", "narrow no-break space"},
      {"\u2002", "wide space"},       {"\u2003", "wide space"},
      {"\u3000", "wide space"},       {"\u2009", "thin space"},
      {"\u200B", "zero-width space"}, {"\uFEFF", "zero-width space"}};
  for (const auto& [bytes, name] : blanks)
    if (text.find(bytes) != std::string_view::npos) return name;
  return {};
}

Result<Yaml> Yaml::load(const std::string& path) { return parse(BERTH_TRY(read_text_file(path)), path); }

const Yaml* Yaml::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Yaml::key);
  return kind == Kind::map && found != children.end() ? &*found : nullptr;
}

const Yaml& Yaml::operator[](std::string_view name) const {
  static const Yaml absent;
  const Yaml* found = find(name);
  return found != nullptr ? *found : absent;
}

Budget::Size Yaml::size() const {
  Budget::Size whole{1, static_cast<int64_t>(text.size() + key.size() + tag.size())};
  for (const Yaml& child : children) whole = whole + child.size();
  return whole;
}

Result<std::string> Yaml::as_string() const {
  if (kind != Kind::scalar) return error(kind == Kind::null ? "a value is missing" : "expected a single value");
  return text;
}

Result<bool> Yaml::as_boolean() const {
  const std::string word = lower(BERTH_TRY(as_string()));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return error(quote(text), " is neither true nor false");
}

Result<int64_t> Yaml::as_integer(int64_t least, int64_t most) const {
  const auto number = parse_integer<int64_t>(BERTH_TRY(as_string()));
  if (!number) return error(quote(text), " is not a whole number");
  if (*number < least || *number > most) return error(*number, " is not between ", least, " and ", most);
  return *number;
}

Result<Strings> Yaml::as_list_of(const std::function<Result<std::string>(const Yaml&)>& read) const {
  Strings strings;
  BERTH_TRY(each_item([&](const Yaml& item) { return into(strings.emplace_back(), read)(item); }));
  return strings;
}

Result<> Yaml::each_item(const Visit& visit) const {
  return each_child(*this, Kind::list, "a list, like [a, b]", visit);
}

Result<> Yaml::each_member(const Visit& visit) const { return each_child(*this, Kind::map, "keys and values", visit); }

Error Yaml::unknown_key(const Strings& known) const {
  return invalid(key_place.text(), ": unknown key ", quote(key), suggestion(key, known));
}

Result<> Yaml::read_members(const std::vector<std::pair<std::string, Visit>>& visitors) const {
  return each_member([&visitors](const Yaml& member) -> Result<> {
    Strings known;
    for (const auto& [name, visit] : visitors) {
      if (name == member.key) return visit(member);
      known.push_back(name);
    }
    return member.unknown_key(known);
  });
}

}  // namespace berth::config
