// SPDX-License-Identifier: Apache-2.0
// Networks and volumes, as they are stored and shown.
//
// Backends and the firewall know each by its project and its name there. Other projects know it by its full name: the
// one that it was given, or by default PROJECT_NAME. Given names are unique. Default names need not be, since a
// project's name may hold '_'.
#pragma once

#include <berth/operations.hpp>

#include "core/model/addressing.hpp"
#include "core/model/record_kinds.hpp"
#include "internal/fields.hpp"

namespace berth {

/// Every node has this network, which belongs to no project.
inline constexpr std::string_view bridge_network = "bridge";

/// Where a job runs, and where backends keep a volume, when no project is named.
inline constexpr std::string_view default_project = "default";

struct CatalogEntry {
  std::string project;  ///< Empty for an ownerless network.
  std::string name;
  std::string given_name;
  bool name_is_local = false;  ///< The given name counts only in its project: a token gave it, or it was taken.
  bool ownerless = false;
  bool by_token = false;   ///< A project's token made it, so another project gets it only by asking for an external.
  bool inherited = false;  ///< It was made without a declaration, so its `name:`, if it had one, is not known.
  bool declared = false;   ///< Its project's file has it, and not as external, so `down` may remove it.
  StringMap labels;
  int64_t created_ms = 0;  ///< Zero if it came with an apply or a job.
  StringMap annotations;   ///< What a client said of it, in its own terms. They are only ever shown.

  [[nodiscard]] std::string key() const { return cat(project, '/', name); }
  [[nodiscard]] std::string default_name() const { return project.empty() ? name : cat(project, '_', name); }
  [[nodiscard]] bool has_shared_name() const { return !given_name.empty() && !name_is_local; }
  [[nodiscard]] std::string full_name() const { return has_shared_name() ? given_name : default_name(); }
  [[nodiscard]] bool belongs_to(const std::string& owner) const { return project == owner && !ownerless; }

  bool operator==(const CatalogEntry&) const = default;
  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, name);
    BERTH_FIELDS(field.optional, given_name, name_is_local, ownerless, by_token, inherited, declared, labels,
                 created_ms, annotations);
  }
};

struct NetworkRecord : CatalogEntry {
  static constexpr std::string_view kind = record_kinds::network;
  bool internal = false;
  Addressing addressing;

  bool operator==(const NetworkRecord&) const = default;
  void fields(auto& field) {
    CatalogEntry::fields(field);
    BERTH_FIELDS(field.optional, internal, addressing);
  }
};

/// Its data is a backend's, which makes it at the first mount, or else in the folder `device`.
struct VolumeRecord : CatalogEntry {
  static constexpr std::string_view kind = record_kinds::volume;
  std::string device;
  bool read_only = false;

  bool operator==(const VolumeRecord&) const = default;
  void fields(auto& field) {
    CatalogEntry::fields(field);
    BERTH_FIELDS(field.optional, device, read_only);
  }
};

struct VolumeStatus : ListedVolume {
  std::string backend;
  bool in_use = false;   ///< It is a replica's own, or an instance has it. In the API, also if a service names it.
  bool mounted = false;  ///< An instance has it.
  std::string node;

  void fields(auto& field) {
    VolumeRef::fields(field);
    BERTH_FIELDS(field.always, backend, in_use, mounted, bytes, node);
  }
};

inline std::string volume_key(const VolumeRef& volume) { return cat(volume.project, '/', volume.name); }

inline Strings keys_of(const std::vector<VolumeStatus>& volumes) {
  Strings keys;
  for (const VolumeStatus& volume : volumes) keys.push_back(volume_key(volume));
  return keys;
}

}  // namespace berth
