// SPDX-License-Identifier: Apache-2.0
// The pieces from which Compose's grammar is written. A shape checks a node and rewrites it in its one long form.
#pragma once

#include "core/config/yaml.hpp"

namespace berth::config::compose {

struct Context {
  std::string folder;  ///< What relative paths start from.
  const StringMap& variables;
  Strings& warnings;
  Budget& budget;

  [[nodiscard]] std::string absolute(const std::string& written) const;
  void warn(const Yaml& node, const auto&... parts) const { add_warning(warnings, node.error(parts...).message); }
};

using Kind = Yaml::Kind;
using Shape = std::function<Result<>(Yaml&, const Context&)>;
using Members = std::vector<std::pair<std::string, Shape>>;

/// Scalars. Afterwards a node is `plain` only if its text is a JSON number or boolean.
Result<> text(Yaml& node, const Context& context);
Result<> flag(Yaml& node, const Context& context);
Result<> integer(Yaml& node, const Context& context);
Result<> cores(Yaml& node, const Context& context);
Result<> bytes(Yaml& node, const Context& context);
Result<> duration(Yaml& node, const Context& context);
Result<> file_mode(Yaml& node, const Context& context);
Result<> path(Yaml& node, const Context& context);
/// One of these words, which spaces separate.
Shape word_of(const char* choices);
/// For what berth only reads.
Result<> anything(Yaml& node, const Context& context);

Shape list_of(Shape item);
Shape map_of(Shape value);
/// Keys that begin with x- are let through. A member that is null is dropped, but for a command or entrypoint, where
/// null clears what an earlier file gave.
Shape object(Members members);
/// Gives each of the space-separated names the same shape.
Members each(std::string_view names, const Shape& shape);
Members operator+(Members first, const Members& second);

/// `finish` runs on the node once it has the shape.
Shape then(Shape shape, Shape finish);
/// Applies `rewrite` to a scalar first.
Shape short_or(Shape rewrite, Shape shape);
/// A lone item stands for a list of it.
Shape one_or_list_of(Shape item);
/// A list of names stands for a map of them to nothing.
Shape names_or_map_of(Shape value);
/// A map, or a list of NAME=VALUE. A name alone has a null value.
Result<> key_values(Yaml& node, const Context& context);
/// Likewise, for environment variables.
Result<> assignments(Yaml& node, const Context& context);

/// Sets a member, at the map's own place.
Yaml& put(Yaml& map, const std::string& key, Kind kind, std::string value = {}, bool plain = false);
inline void put_text(Yaml& map, const std::string& key, const std::string& value) {
  put(map, key, Kind::scalar, value);
}
inline void put_flag(Yaml& map, const std::string& key) { put(map, key, Kind::scalar, "true", true); }
void put_default(Yaml& map, const std::string& key, std::string value, bool plain = false);
/// The member, made a map if it is absent or null.
Yaml& submap(Yaml& map, const std::string& key);
Yaml* member(Yaml& map, std::string_view key);
std::optional<Yaml> take(Yaml& map, std::string_view key);
/// Turns a scalar into an empty map or list, and returns its text.
std::string open_up(Yaml& node, Kind kind);
void append_text(Yaml& list, std::string value);

/// The top of a file.
Result<> canonicalise(Yaml& document, const Context& context);

/// Where two items in a list of a canonical service stand for the same thing, the later takes the earlier's place.
void fold_duplicates(Yaml& service);
/// Removes from `base` what `over` tags with !reset or !override.
void clear_tagged(Yaml& base, const Yaml& over);
/// Lays `over` on `base`, both canonical, by Compose's rules for several files. `path` says where in a file they are:
/// "" at the top, or "services.*" for a service.
void merge(Yaml& base, Yaml over, const std::string& path);

}  // namespace berth::config::compose
