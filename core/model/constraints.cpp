// SPDX-License-Identifier: Apache-2.0
#include "core/model/constraints.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

constexpr std::string_view attribute_prefix = "backend.";

/// A backend's name, and one of its attributes.
std::optional<std::pair<std::string, std::string>> attribute_in(std::string_view label) {
  if (!label.starts_with(attribute_prefix)) return std::nullopt;
  const auto [backend, attribute] = cut(label.substr(attribute_prefix.size()), '.');
  if (backend.empty() || attribute.value_or("").empty()) return std::nullopt;
  return std::pair(std::string(backend), std::string(*attribute));
}

}  // namespace

Result<> validate(const PlacementConstraints& constraints) {
  if (constraints.node.find_first_of("=!") != std::string::npos)
    return invalid("node takes an id or a host name; to pick nodes by label, use require");
  for (const Strings* list : {&constraints.require, &constraints.prefer, &constraints.avoid}) {
    for (const std::string& selector : *list) {
      const auto name = cut(std::string_view(selector).substr(selector.starts_with('!') ? 1 : 0), '=').first;
      if (name.empty() || name.find_first_of("! ") != std::string_view::npos)
        return invalid(quote(selector), " is not an id, a host name or LABEL=VALUE, with or without a ! before it");
    }
  }
  return {};
}

bool selects(std::string_view selector, const NodeName& node, std::span<const BackendStatus> backends) {
  if (selector.starts_with('!')) return !selects(selector.substr(1), node, backends);
  const auto [name, value] = cut(selector, '=');
  if (!value) return name == node.id || name == node.hostname;
  const auto label = node.labels.find(std::string(name));
  if (label != node.labels.end()) return label->second == *value;
  const auto wanted = attribute_in(name);
  return wanted && std::ranges::any_of(backends, [&wanted, text = *value](const BackendStatus& backend) {
           const auto found = backend.attributes.find(wanted->second);
           return backend.name == wanted->first && found != backend.attributes.end() && found->second == text;
         });
}

std::optional<std::string> unmet_constraint(const PlacementConstraints& constraints, const NodeName& node,
                                            std::span<const BackendStatus> backends) {
  if (!constraints.node.empty() && !selects(constraints.node, node))
    return "the work is pinned to " + printable(constraints.node);
  for (const std::string& selector : constraints.require)
    if (!selects(selector, node, backends)) return "the work requires " + printable(selector);
  return std::nullopt;
}

Strings backends_named_in(const PlacementConstraints& constraints) {
  Strings names;
  for (const std::string_view selector : constraints.require) {
    const auto [label, value] = cut(selector.substr(selector.starts_with('!') ? 1 : 0), '=');
    if (const auto attribute = attribute_in(label); attribute && value) names.push_back(attribute->first);
  }
  return names;
}

Result<std::string> parse_constraint(std::string_view text) {
  constexpr std::string_view label = "node.labels.";
  const size_t sign = std::min(text.find("=="), text.find("!="));
  if (sign != std::string_view::npos) {
    const std::string_view subject = trim(text.substr(0, sign));
    const std::string_view value = trim(text.substr(sign + 2));
    const std::string_view negation = text[sign] == '!' ? "!" : "";
    if (subject == "node.id" || subject == "node.hostname") return cat(negation, value);
    if (subject.starts_with(label)) return cat(negation, subject.substr(label.size()), '=', value);
    if (const auto [owner, rest] = cut(subject, '.'); owner == "node" && attribute_in(rest.value_or("")))
      return cat(negation, *rest, '=', value);
  }
  return invalid(quote(text),
                 " is not supported; compare node.id, node.hostname, node.labels.NAME or node.backend.NAME.ATTRIBUTE "
                 "with == or !=");
}

}  // namespace berth
