// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "plugins/docker/engine/engine.hpp"
#include "support/instance_folders.hpp"

namespace berth::docker {

inline constexpr const char* owner_label = "berth.owner";
inline constexpr const char* instance_label = "berth.instance";
inline constexpr const char* root_label = "berth.root";
inline constexpr const char* project_label = "berth.project";
inline constexpr const char* volume_label = "berth.volume";

/// How one node names and marks what it makes in an engine that others use too. A name finds a thing, but only its
/// label shows that it may be touched.
struct Owner {
  std::string id;

  [[nodiscard]] std::string prefix() const { return "berth-" + id; }
  [[nodiscard]] std::string container(const std::string& instance) const { return cat(prefix(), '-', instance); }
  /// The container that holds what is written to a root before its first start. No instance has such a name.
  [[nodiscard]] std::string draft_of(const std::string& root) const { return container(root) + ".draft"; }
  /// For a volume or a network. No project's name has a dot, and no other name begins with one.
  [[nodiscard]] std::string name_in(const std::string& project, std::string name) const {
    const bool made_up = name.find('@') != std::string::npos;
    std::ranges::replace(name, '@', '-');
    return cat(prefix(), '.', project, made_up ? ".." : ".", name);
  }
  [[nodiscard]] Json labels(StringMap more = {}) const {
    more[owner_label] = id;
    return to_json(more);
  }
  [[nodiscard]] std::string label_filter() const { return cat(owner_label, '=', id); }
  [[nodiscard]] bool owns(const Json& labels) const { return labels[owner_label].string() == id; }
  /// Whose a container is, or nothing. That of a lasting root says so only by its name: see roots.hpp.
  [[nodiscard]] std::string instance_of(const Json& labels, std::string_view name) const {
    std::string_view instance = labels[instance_label].string();
    if (name.starts_with('/')) name.remove_prefix(1);
    if (labels.find(root_label) != nullptr)
      instance = name.starts_with(container("")) ? name.substr(container("").size()) : "";
    return std::string(owns(labels) && is_instance_id(instance) ? instance : "");
  }
  /// The same for an item of GET /containers/json.
  [[nodiscard]] std::string instance_in(const Json& listed) const {
    for (const Json& name : listed["Names"]) {
      if (std::string instance = instance_of(listed["Labels"], name.string()); !instance.empty()) return instance;
    }
    return {};
  }
};

}  // namespace berth::docker
