// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/shapes.hpp"

#include <cmath>

#include "core/model/syntax/units.hpp"
#include "support/rooted.hpp"
#include "support/text.hpp"

namespace berth::config::compose {
namespace {

void set(Yaml& node, std::string value, bool plain) {
  node.text = std::move(value);
  node.plain = plain;
}

/// As Go's YAML library reads an unquoted integer.
std::optional<int64_t> yaml_integer(std::string written) {
  if (written.starts_with('_')) return std::nullopt;
  std::erase(written, '_');
  const bool negative = written.starts_with('-');
  std::string digits = lower(written.substr(negative || written.starts_with('+') ? 1 : 0));
  int base = digits.size() > 1 && digits[0] == '0' ? 8 : 10;
  if (base == 8 && contains(std::string_view("xob"), digits[1])) {
    base = digits[1] == 'x' ? 16 : digits[1] == 'o' ? 8 : 2;
    digits.erase(0, 2);
  }
  return digits.starts_with('-') ? std::nullopt : parse_integer<int64_t>(cat(negative ? "-" : "", digits), base);
}

/// As Go prints a float: the fewest digits, with an exponent from 6 up and below -4.
std::string go_float(double number) {
  const bool scientific = number != 0 && (std::abs(number) >= 1e6 || std::abs(number) < 1e-4);
  std::array<char, 64> buffer{};
  const auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr};
}

/// What is left of an unquoted scalar once Docker Compose has read it as a number or boolean and printed it again.
std::string through_yaml_types(const std::string& written) {
  if (contains(Strings{"True", "TRUE", "False", "FALSE"}, written)) return lower(written);
  if (const auto whole = yaml_integer(written); whole && written != "-0") return cat(*whole);
  if (!consists_of(written, "0123456789_.eE+-") || written.starts_with('_') ||
      (!written.starts_with('0') && parse_integer<uint64_t>(written)))
    return written;
  std::string digits = written.substr(written.starts_with('+') ? 1 : 0);
  std::erase(digits, '_');
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc{} && end == digits.data() + digits.size() ? go_float(number) : written;
}

/// As Go prints a duration.
std::string go_duration(int64_t ms) {
  if (ms > 0 && ms < 1000) return cat(ms, "ms");
  return cat(ms >= 3'600'000 ? cat(ms / 3'600'000, 'h') : "", ms >= 60'000 ? cat(ms / 60'000 % 60, 'm') : "",
             go_float(static_cast<double>(ms % 60'000) / 1000), 's');
}

/// Charges for what the shape adds to the node, less what it has charged for itself.
Result<> apply_within_budget(const Shape& shape, Yaml& node, const Context& context) {
  const Budget::Size others = context.budget.spent() - node.size();
  BERTH_TRY(shape(node, context));
  return node.here(context.budget.spend(others + node.size() - context.budget.spent()));
}

Shape container_of(Kind kind, Shape child_shape) {
  return [kind, child_shape = std::move(child_shape)](Yaml& node, const Context& context) -> Result<> {
    const auto nothing = [](const Yaml&) { return Result<>(); };
    BERTH_TRY(kind == Kind::list ? node.each_item(nothing) : node.each_member(nothing));
    node.kind = kind;
    for (Yaml& child : node.children)
      if (child.tag != "!reset") BERTH_TRY(apply_within_budget(child_shape, child, context));
    return {};
  };
}

/// Turns a list of scalars into a map, in which a later key replaces an earlier one.
Result<> list_to_map(Yaml& node, bool with_values) {
  if (node.kind != Kind::list) return {};
  node.kind = Kind::map;
  std::map<std::string, size_t, std::less<>> positions;
  for (const Yaml& item : std::exchange(node.children, {})) {
    if (item.tag == "!reset") continue;
    if (item.kind == Kind::map && with_values)
      return item.error("expected NAME=VALUE; quote an entry that holds \": \"");
    const std::string entry = BERTH_TRY(item.as_string());
    const auto [name, value] = cut(entry, with_values ? '=' : '\0');
    const size_t at = positions.emplace(name, node.children.size()).first->second;
    // Not as an assignment to a conditional, for which GCC 12 builds the value on only one branch.
    if (at == node.children.size()) node.children.emplace_back();
    node.children[at] = {.kind = value ? Kind::scalar : Kind::null,
                         .place = item.place,
                         .text = std::string(value.value_or("")),
                         .key = std::string(name),
                         .key_place = item.place};
  }
  return {};
}

}  // namespace

std::string Context::absolute(const std::string& written) const {
  if (written.starts_with('/')) return written;
  const bool at_home = written.starts_with('~') && variables.contains("HOME");
  return cat('/', clean_path(at_home ? cat(variables.at("HOME"), '/', written.substr(1)) : cat(folder, '/', written)));
}

Result<> text(Yaml& node, const Context& /*context*/) {
  set(node, BERTH_TRY(node.as_string()), false);
  return {};
}

Result<> flag(Yaml& node, const Context& /*context*/) {
  if (const std::string word = lower(node.text); word == "y" || word == "n") node.text = word == "y" ? "yes" : "no";
  set(node, BERTH_TRY(node.as_boolean()) ? "true" : "false", true);
  return {};
}

Result<> integer(Yaml& node, const Context& /*context*/) {
  const auto number = node.plain ? yaml_integer(node.text) : parse_integer<int64_t>(BERTH_TRY(node.as_string()));
  if (!number) return node.error(quote(node.text), " is not a whole number");
  set(node, cat(*number), true);
  return {};
}

Result<> cores(Yaml& node, const Context& /*context*/) {
  set(node, go_float(static_cast<double>(BERTH_TRY(node.as(parse_cpu_millis))) / 1000), true);
  return {};
}

Result<> bytes(Yaml& node, const Context& /*context*/) {
  set(node, node.text == "-1" ? "-1" : cat(BERTH_TRY(node.as(parse_bytes))), false);
  return {};
}

Result<> duration(Yaml& node, const Context& /*context*/) {
  set(node, go_duration(BERTH_TRY(node.as(parse_duration_ms))), false);
  return {};
}

Result<> file_mode(Yaml& node, const Context& context) {
  const std::string written = BERTH_TRY(node.as_string());
  const std::string digits = written.substr(written.starts_with("0o") ? 2 : 0);
  const int64_t mode = (node.plain ? yaml_integer(written) : parse_integer<int64_t>(digits, 8)).value_or(-1);
  if (mode < 0 || mode > 07777) return node.error(quote(written), " is not a mode like 0440");
  const bool looks_octal = node.plain && !written.starts_with('0') && consists_of(written, "01234567");
  set(node, cat('0', mode > 0777 ? cat(mode >> 9) : "", mode >> 6 & 7, mode >> 3 & 7, mode & 7), false);
  if (looks_octal)
    context.warn(node, written, " is decimal, and so means ", node.text, "; for an octal mode write 0", written);
  return {};
}

Shape word_of(const char* choices) {
  return then(text, [choices](Yaml& node, const Context&) -> Result<> {
    if (contains(words(choices), node.text)) return {};
    return node.error(quote(node.text), " is not one of ", join(words(choices)));
  });
}

Result<> path(Yaml& node, const Context& context) {
  set(node, context.absolute(BERTH_TRY(node.as_string())), false);
  return {};
}

Result<> anything(Yaml& node, const Context& context) {
  if (node.plain) {
    const std::string typed = through_yaml_types(node.text);
    const bool number = typed != node.text || yaml_integer(typed) || through_yaml_types(typed + '0') == typed;
    set(node, typed, number || typed == "true" || typed == "false");
  }
  for (Yaml& child : node.children) BERTH_TRY(anything(child, context));
  return {};
}

Shape list_of(Shape item) { return container_of(Kind::list, std::move(item)); }
Shape map_of(Shape value) { return container_of(Kind::map, std::move(value)); }

Shape object(Members members) {
  const Shape check = map_of([members = std::move(members)](Yaml& node, const Context& context) -> Result<> {
    if (node.key.starts_with("x-")) return {};
    Strings known;
    for (const auto& [name, shape] : members) {
      if (name == node.key) return node.kind == Kind::null ? Result<>() : shape(node, context);
      known.push_back(name);
    }
    return node.unknown_key(known);
  });
  return then(check, [](Yaml& node, const Context&) -> Result<> {
    std::erase_if(node.children, [](const Yaml& child) {
      return child.kind == Kind::null && child.tag != "!reset" && child.key != "command" && child.key != "entrypoint";
    });
    return {};
  });
}

Members each(std::string_view names, const Shape& shape) {
  Members members;
  for (std::string& name : words(names)) members.emplace_back(std::move(name), shape);
  return members;
}

Members operator+(Members first, const Members& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape then(Shape shape, Shape finish) {
  return [shape = std::move(shape), finish = std::move(finish)](Yaml& node, const Context& context) -> Result<> {
    BERTH_TRY(shape(node, context));
    return finish(node, context);
  };
}

Shape short_or(Shape rewrite, Shape shape) {
  return [rewrite = std::move(rewrite), shape = std::move(shape)](Yaml& node, const Context& context) -> Result<> {
    if (node.kind == Kind::scalar) BERTH_TRY(rewrite(node, context));
    return shape(node, context);
  };
}

Shape one_or_list_of(Shape item) {
  const auto wrap = [](Yaml& node, const Context&) {
    append_text(node, open_up(node, Kind::list));
    return Result<>();
  };
  return short_or(wrap, list_of(std::move(item)));
}

Shape names_or_map_of(Shape value) {
  return then([](Yaml& node, const Context&) { return list_to_map(node, false); }, map_of(std::move(value)));
}

Result<> key_values(Yaml& node, const Context& context) {
  BERTH_TRY(list_to_map(node, true));
  return map_of([](Yaml& value, const Context& inner) -> Result<> {
    if (value.kind == Kind::null) return {};
    // Docker Compose does the same, so a moved stack keeps its passwords. The value may be one, and is not shown.
    if (const std::string typed = value.plain ? through_yaml_types(value.text) : value.text; typed != value.text) {
      inner.warn(value, "YAML reads this as a number or boolean, which changes its text; quote it to keep it");
      value.text = typed;
    }
    return text(value, inner);
  })(node, context);
}

Result<> assignments(Yaml& node, const Context& context) {
  const bool listed = node.kind == Kind::list;
  BERTH_TRY(key_values(node, context));
  for (const Yaml& variable : node.children) {
    if (listed && (variable.key.ends_with(' ') || variable.key.ends_with('\t'))) {
      return invalid(variable.place.text(), ": the name ", quote(variable.key),
                     " ends with a space; write NAME=VALUE with no space around the =");
    }
  }
  return {};
}

Yaml* member(Yaml& map, std::string_view key) { return const_cast<Yaml*>(map.find(key)); }

Yaml& put(Yaml& map, const std::string& key, Kind kind, std::string value, bool plain) {
  Yaml* found = member(map, key);
  Yaml& place = found != nullptr ? *found : map.children.emplace_back();
  return place = {kind, map.place, std::move(value), plain, {}, key, map.place};
}

void put_default(Yaml& map, const std::string& key, std::string value, bool plain) {
  if (map.find(key) == nullptr) put(map, key, Kind::scalar, std::move(value), plain);
}

Yaml& submap(Yaml& map, const std::string& key) {
  Yaml* found = member(map, key);
  return found != nullptr && found->kind == Kind::map ? *found : put(map, key, Kind::map);
}

std::optional<Yaml> take(Yaml& map, std::string_view key) {
  Yaml* found = member(map, key);
  if (found == nullptr) return std::nullopt;
  Yaml taken = std::move(*found);
  map.children.erase(map.children.begin() + (found - map.children.data()));
  return taken;
}

std::string open_up(Yaml& node, Kind kind) {
  node.kind = kind;
  node.plain = false;
  return std::exchange(node.text, {});
}

void append_text(Yaml& list, std::string value) {
  list.children.push_back({Kind::scalar, list.place, std::move(value)});
}

}  // namespace berth::config::compose
