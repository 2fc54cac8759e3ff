// SPDX-License-Identifier: Apache-2.0
// Which nodes a workload may, and would rather, run on.
#pragma once

#include <span>

#include "core/model/backend_status.hpp"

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
/// Each attribute of a backend counts as a label, which is called backend.NAME.ATTRIBUTE.
struct PlacementConstraints {
  std::string node;  ///< An id or host name. It pins the work.
  Strings require;
  Strings prefer;
  Strings avoid;

  void fields(auto& field) { BERTH_FIELDS(field.optional, node, require, prefer, avoid); }
};

Result<> validate(const PlacementConstraints& constraints);
bool selects(std::string_view selector, const NodeName& node, std::span<const BackendStatus> backends = {});
/// Why the work may not run on this node, if it may not.
std::optional<std::string> unmet_constraint(const PlacementConstraints& constraints, const NodeName& node,
                                            std::span<const BackendStatus> backends);
/// The backends whose attributes it requires something of.
Strings backends_named_in(const PlacementConstraints& constraints);

/// The selector for one of Compose's placement constraints, such as `node.labels.zone == a`.
Result<std::string> parse_constraint(std::string_view text);

}  // namespace berth
