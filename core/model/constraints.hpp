// Which nodes a workload may, and would rather, run on.
#pragma once

#include <berth/start.hpp>

#include "internal/fields.hpp"

namespace berth {

/// All that a node can be picked by.
struct NodeName {
  std::string id;
  std::string hostname;
  StringMap labels;

  void fields(auto& field) {
    field.required("id", id);
    BERTH_FIELDS(field.always, hostname, labels);
  }
};

/// A selector is a node's id or host name, or LABEL=VALUE. With `!` before it, it picks the other nodes.
struct PlacementConstraints {
  std::string node;  ///< An id or host name. It pins the work.
  Strings require;
  Strings prefer;
  Strings avoid;

  void fields(auto& field) { BERTH_FIELDS(field.optional, node, require, prefer, avoid); }
};

Result<> validate(const PlacementConstraints& constraints);
bool selects(std::string_view selector, const NodeName& node);
/// Why the work may not run on this node, if it may not.
std::optional<std::string> unmet_constraint(const PlacementConstraints& constraints, const NodeName& node);

/// The selector for one of Compose's placement constraints, such as `node.labels.zone == a`.
Result<std::string> parse_constraint(std::string_view text);

}  // namespace berth
