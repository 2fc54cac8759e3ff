// SPDX-License-Identifier: Apache-2.0
// core/config: turns Compose files and the daemons' files into specs. Both are read as a YAML document whose nodes know
// where they were written.
#pragma once

#include <berth/start.hpp>
#include <functional>

#include "core/config/budget.hpp"

namespace berth::config {

struct Place {
  std::shared_ptr<const std::string> file;
  int line = 1;
  int column = 1;

  [[nodiscard]] std::string text() const { return cat(file ? *file : "", ':', line, ':', column); }
};

/// Aliases and `<<` are already expanded. Scalars stay text, so that the field decides their type.
struct Yaml {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  Place place;
  std::string text;
  bool plain = false;  ///< Written without quotes.
  std::vector<Yaml> children;
  std::string key;  ///< In the map that holds it.
  Place key_place;
  std::string tag;  ///< Such as !reset.

  /// Refuses duplicate keys, a second document, and nesting or aliases past all reasonable use.
  static Result<Yaml> parse(const std::string& text, const std::string& file_name);
  /// Likewise, for a text that may hold several documents. Empty ones are left out.
  static Result<std::vector<Yaml>> parse_all(const std::string& text, const std::string& file_name, Budget& budget);
  static Result<Yaml> load(const std::string& path);

  [[nodiscard]] const Yaml* find(std::string_view name) const;
  /// A null node when there is no such member.
  const Yaml& operator[](std::string_view name) const;
  [[nodiscard]] const std::string& text_of(std::string_view name) const { return (*this)[name].text; }

  /// With all that it holds.
  [[nodiscard]] Budget::Size size() const;

  /// An error that begins with the place and the key.
  [[nodiscard]] Error error(const auto&... parts) const {
    return invalid(place.text(), ": ", key, key.empty() ? "" : ": ", parts...);
  }
  /// Gives a failed reading this node's place.
  template <class T>
  Result<T> here(Result<T> reading) const {
    if (!reading) return error(reading.error().message);
    return reading;
  }

  [[nodiscard]] Result<std::string> as_string() const;
  [[nodiscard]] Result<bool> as_boolean() const;
  [[nodiscard]] Result<int64_t> as_integer(int64_t least, int64_t most) const;
  [[nodiscard]] Result<Strings> as_strings() const { return as_list_of(&Yaml::as_string); }
  [[nodiscard]] Result<Strings> as_list_of(const std::function<Result<std::string>(const Yaml&)>& read) const;
  template <class T>
  [[nodiscard]] Result<T> as(Result<T> (*from_text)(std::string_view)) const {
    return here(from_text(BERTH_TRY(as_string())));
  }
  template <class Enum>
  [[nodiscard]] Result<Enum> as_enum() const {
    return here(enum_from<Enum>(BERTH_TRY(as_string())));
  }

  using Visit = std::function<Result<>(const Yaml&)>;
  /// These treat null as empty.
  Result<> each_item(const Visit& visit) const;
  Result<> each_member(const Visit& visit) const;
  /// Passes each member to the visitor for its key. Any other key is an error that names the nearest.
  Result<> read_members(const std::vector<std::pair<std::string, Visit>>& visitors) const;
  [[nodiscard]] Error unknown_key(const Strings& known) const;
};

/// The name of a character in `text` that looks like a space, or like nothing, and that YAML takes for a letter.
std::string_view odd_blank(std::string_view text);

/// A visitor that stores what `read` makes of the node.
template <class Target, class Read>
Yaml::Visit into(Target& target, Read read) {
  return [&target, read](const Yaml& node) -> Result<> {
    target = BERTH_TRY(std::invoke(read, node));
    return {};
  };
}

Yaml::Visit integer_into(auto& target, int64_t least, int64_t most) {
  return into(target, [least, most](const Yaml& node) { return node.as_integer(least, most); });
}

}  // namespace berth::config
