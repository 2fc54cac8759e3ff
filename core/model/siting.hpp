// Which nodes a workload may, and would rather, run on.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// All that a node can be picked by.
struct NodeName {
  std::string id;
  std::string hostname;
  StringMap labels;

  void fields(auto& field) {
    field.required("id", id);
    field.always("hostname", hostname);
    field.always("labels", labels);
  }
};

/// A selector is a node's id or host name, or LABEL=VALUE. With `!` before it, it picks the other nodes.
struct Siting {
  std::string node;  ///< An id or host name. It pins the work.
  Strings require;
  Strings prefer;
  Strings avoid;

  void fields(auto& field) {
    field.optional("node", node);
    field.optional("require", require);
    field.optional("prefer", prefer);
    field.optional("avoid", avoid);
  }
};

Result<> validate(const Siting& siting);
bool selects(std::string_view selector, const NodeName& node);
/// Why the work may not run on this node, if it may not.
std::optional<std::string> misfit(const Siting& siting, const NodeName& node);

/// The selector for one of Compose's placement constraints, such as `node.labels.zone == a`.
Result<std::string> parse_constraint(std::string_view text);

}  // namespace berth
