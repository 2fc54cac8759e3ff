// SPDX-License-Identifier: Apache-2.0
#include "core/backends/unknown_fields.hpp"

#include <berth/services.hpp>

#include "support/text.hpp"

namespace berth::backends {
namespace {

/// The names in a document. An array has the shape of its items.
struct Shape {
  std::string_view name;
  bool is_required = false;
  bool is_struct = false;  ///< Any other value may hold any names.
  std::vector<Shape> members;
};
using Shapes = std::vector<Shape>;

template <class T>
constexpr bool has_fields = std::is_class_v<T> && !std::is_same_v<T, std::string> && !std::is_same_v<T, RawJson> &&
                            !std::is_same_v<T, SharedFd> && !wire::is_a<T, std::map>;

template <class T>
Shape shape_of(std::string_view name = {}) {
  Shape shape{name};
  if constexpr (wire::is_a<T, std::optional> || wire::is_a<T, std::vector>) {
    shape = shape_of<typename T::value_type>(name);
  } else if constexpr (has_fields<T>) {
    shape.is_struct = true;
    const T blank{};
    wire::each_field(blank, [&shape]<class Member>(wire::Presence presence, const char* key, const Member&, auto) {
      shape.members.emplace_back(shape_of<Member>(key)).is_required = presence == wire::Presence::required;
    });
  }
  return shape;
}

Shapes requests_of(const auto& calls) {
  return std::apply(
      []<class... Each>(const Each&... it) { return Shapes{shape_of<typename Each::Request>(it.name)...}; }, calls);
}

Shapes replies_of(const auto& calls) {
  return std::apply([]<class... Each>(const Each&... it) { return Shapes{shape_of<typename Each::Reply>(it.name)...}; },
                    calls);
}

const Shape* named(const Shapes& shapes, std::string_view name) {
  const auto found = std::ranges::find(shapes, name, &Shape::name);
  return found != shapes.end() ? &*found : nullptr;
}

/// What one direction of the ABI carries.
struct Documents {
  Shapes expected;
  Shapes passed_on;
};

/// A service's reply, or its failure, often becomes the operation's own.
Shapes given_by_services() {
  Shapes given = replies_of(services::all);
  given.push_back({.members = {{.name = "message", .is_required = true}}});
  return given;
}

Shapes given_by_the_host() {
  Shapes given = given_by_services();
  std::ranges::move(requests_of(operations::all), std::back_inserter(given));
  given.insert(given.end(), {shape_of<ImageId>(), shape_of<ListedInstance>()});
  return given;
}

bool is_passed_on(const Json& document, std::string_view field, const Shapes& originals) {
  return std::ranges::any_of(originals, [&](const Shape& original) {
    return named(original.members, field) != nullptr && std::ranges::any_of(original.members, &Shape::is_required) &&
           std::ranges::none_of(original.members,
                                [&](const Shape& it) { return it.is_required && document[it.name].is_null(); });
  });
}

/// It allocates nothing unless it finds one, since every call comes this way.
void collect(const Json& value, const Shape& shape, const Shapes& passed_on, std::vector<UnknownField>& found) {
  constexpr size_t most_found = 32;
  constexpr size_t longest_name = 64;
  for (const Json& member : value) {
    if (!shape.is_struct || found.size() >= most_found) return;
    if (value.type() == BERTH_JSON_ARRAY) {
      collect(member, shape, {}, found);
    } else if (const Shape* known = named(shape.members, member.key())) {
      const size_t first = found.size();
      collect(member, *known, {}, found);
      for (size_t inner = first; inner < found.size(); ++inner) found[inner].parent.insert(0, member.key() + '.');
    } else if (!member.is_null() && !is_passed_on(value, member.key(), passed_on)) {
      Strings candidates;
      for (const Shape& it : shape.members) candidates.emplace_back(it.name);
      const std::string name = member.key().substr(0, longest_name);
      found.push_back({{}, name, nearest(name, candidates).value_or("")});
    }
  }
}

std::vector<UnknownField> unknown_in(const Documents& documents, std::string_view call, const Json& document) {
  std::vector<UnknownField> found;
  if (const Shape* shape = named(documents.expected, call)) collect(document, *shape, documents.passed_on, found);
  return found;
}

}  // namespace

// These tables are never destroyed, since a backend's threads may still call while the process exits.

std::vector<UnknownField> unknown_in_request(std::string_view service, const Json& request) {
  static const auto* const documents = new Documents{requests_of(services::all), given_by_the_host()};
  return unknown_in(*documents, service, request);
}

std::vector<UnknownField> unknown_in_reply(std::string_view operation, const Json& reply) {
  static const auto* const documents = new Documents{replies_of(operations::all), given_by_services()};
  return unknown_in(*documents, operation, reply);
}

}  // namespace berth::backends
