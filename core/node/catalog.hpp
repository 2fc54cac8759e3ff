// The networks and volumes of a node, or of a controller's whole cluster. All of it but load() is pure.
//
// Backends and the firewall know each by its project and its name there. Other projects know it by its full name: the
// one that it was given, or by default PROJECT_NAME. Given names are unique. Default names need not be, since a
// project's name may hold '_'.
#pragma once

#include "core/model/service_state.hpp"
#include "core/store/store.hpp"

namespace berth {

/// Every node has this network, which belongs to no project.
inline constexpr std::string_view bridge_network = "bridge";
/// Where a job runs, and where backends keep a volume, when no project is named.
inline constexpr std::string_view default_project = "default";

struct Resource {
  std::string project;  ///< Empty for an ownerless network.
  std::string name;
  std::string given_name;
  bool name_is_local = false;  ///< The given name counts only in its project: a token gave it, or it was taken.
  bool ownerless = false;
  bool by_token = false;   ///< A project's token made it, so another project gets it only by asking for an external.
  bool inherited = false;  ///< It was made without a declaration, so its `name:`, if it had one, is not known.
  bool declared = false;   ///< Its project's file has it, and not as external, so `down` may remove it.
  StringMap labels;

  [[nodiscard]] std::string key() const { return cat(project, '/', name); }
  [[nodiscard]] std::string default_name() const { return project.empty() ? name : cat(project, '_', name); }
  [[nodiscard]] bool has_shared_name() const { return !given_name.empty() && !name_is_local; }
  [[nodiscard]] std::string full_name() const { return has_shared_name() ? given_name : default_name(); }
  [[nodiscard]] bool belongs_to(const std::string& owner) const { return project == owner && !ownerless; }

  bool operator==(const Resource&) const = default;
  void fields(auto& field) {
    field.required("project", project);
    field.required("name", name);
    field.optional("given_name", given_name);
    field.optional("name_is_local", name_is_local);
    field.optional("ownerless", ownerless);
    field.optional("by_token", by_token);
    field.optional("inherited", inherited);
    field.optional("declared", declared);
    field.optional("labels", labels);
  }
};

struct NetworkRecord : Resource {
  static constexpr std::string_view kind = "network";
  bool internal = false;

  bool operator==(const NetworkRecord&) const = default;
  void fields(auto& field) {
    Resource::fields(field);
    field.optional("internal", internal);
  }
};

/// Its data is a backend's, which makes it at the first mount, or else in the folder `device`.
struct VolumeRecord : Resource {
  static constexpr std::string_view kind = "volume";
  std::string device;
  bool read_only = false;

  bool operator==(const VolumeRecord&) const = default;
  void fields(auto& field) {
    Resource::fields(field);
    field.optional("device", device);
    field.optional("read_only", read_only);
  }
};

/// By key.
template <class Record>
using Records = std::map<std::string, Record>;

struct Catalog {
  Records<NetworkRecord> networks;
  Records<VolumeRecord> volumes;

  static Result<Catalog> load(Store& store);
  /// What makes the stored records those of `next`.
  [[nodiscard]] Changes changes_to(const Catalog& next) const;
  /// With the built-in one.
  [[nodiscard]] Records<NetworkRecord> all_networks() const;
  /// With those of `held`, the keys of what backends hold, that have no record.
  [[nodiscard]] Records<VolumeRecord> all_volumes(const Strings& held) const;
};

/// All of a node's or a cluster's.
using ServiceRecords = std::vector<const ServiceRecord*>;
/// The keys of the services that are not being removed, and that have it in either of their versions.
Strings users_of(const NetworkRecord& network, const ServiceRecords& services);
Strings users_of(const VolumeRecord& volume, const ServiceRecords& services);

/// The keys of the named volumes that a workload of this project mounts.
Strings named_volumes(const std::string& project, const WorkloadSpec& spec);

}  // namespace berth
