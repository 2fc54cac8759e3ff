#include "core/model/constraints.hpp"

#include "support/text.hpp"

namespace berth {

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

bool selects(std::string_view selector, const NodeName& node) {
  if (selector.starts_with('!')) return !selects(selector.substr(1), node);
  const auto [name, value] = cut(selector, '=');
  if (!value) return name == node.id || name == node.hostname;
  const auto label = node.labels.find(std::string(name));
  return label != node.labels.end() && label->second == *value;
}

std::optional<std::string> unmet_constraint(const PlacementConstraints& constraints, const NodeName& node) {
  if (!constraints.node.empty() && !selects(constraints.node, node))
    return "the work is pinned to " + printable(constraints.node);
  for (const std::string& selector : constraints.require)
    if (!selects(selector, node)) return "the work requires " + printable(selector);
  return std::nullopt;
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
  }
  return invalid(quote(text), " is not supported; compare node.id, node.hostname or node.labels.NAME with == or !=");
}

}  // namespace berth
