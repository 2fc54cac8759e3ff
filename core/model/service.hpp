// SPDX-License-Identifier: Apache-2.0
// A service, as a user asks for it.
#pragma once

#include "core/model/addressing.hpp"
#include "core/model/constraints.hpp"
#include "core/model/ports.hpp"
#include "core/model/workload.hpp"

namespace berth {

/// A service's place on one network.
struct Membership {
  Strings aliases;
  bool internal = false;  ///< It gives no way out.
  bool external = false;  ///< It belongs to no project.
  std::string project;    ///< The one that it belongs to, if that is another. The daemon fills it in.
  std::string ipv4_address;
  std::string ipv6_address;
  Addressing addressing;  ///< The network's. The daemon fills it in.

  void fields(auto& field) {
    BERTH_FIELDS(field.optional, aliases, internal, external, project, ipv4_address, ipv6_address, addressing);
  }
};

enum class Condition { service_started, service_healthy, service_completed_successfully };
constexpr std::array<std::string_view, 3> names(Condition /*tag*/) {
  return {"service_started", "service_healthy", "service_completed_successfully"};
}

struct Dependency {
  Condition condition = Condition::service_started;
  bool restart = false;  ///< Restart when it is updated or restarted.
  bool optional = false;

  void fields(auto& field) {
    field.always("condition", condition);
    BERTH_FIELDS(field.optional, restart, optional);
  }
};

enum class RestartWhen { no, always, on_failure };
constexpr std::array<std::string_view, 3> names(RestartWhen /*tag*/) { return {"no", "always", "on-failure"}; }

struct RestartPolicy {
  RestartWhen when = RestartWhen::no;
  int max_attempts = 0;  ///< Zero is no limit.
  int64_t delay_ms = 0;  ///< The least wait.
  bool at_boot = false;  ///< A stop lasts only until the machine restarts. It tells `always` from `unless-stopped`.

  void fields(auto& field) {
    field.always("when", when);
    BERTH_FIELDS(field.optional, max_attempts, delay_ms, at_boot);
  }
};

/// A command that runs inside a replica, just after its start or before its stop.
struct Hook {
  Strings command;
  std::string user;
  std::string working_dir;
  StringMap env;

  void fields(auto& field) {
    field.required("command", command);
    BERTH_FIELDS(field.optional, user, working_dir, env);
  }
};

/// All the volumes and binds of another service of the project.
struct VolumesFrom {
  std::string service;
  std::optional<bool> read_only;  ///< Unset leaves each as that service has it.

  void fields(auto& field) {
    field.required("service", service);
    field.optional("read_only", read_only);
  }
};

/// What each replica of a service is made from. A change to it replaces them.
struct ReplicaSpec : WorkloadSpec {
  std::optional<HealthCheck> healthcheck;
  std::map<std::string, Membership> networks;
  StringMap extra_hosts;
  Strings dns;
  int64_t reserved_memory_bytes = 0;
  int64_t reserved_cpu_millis = 0;
  Strings dns_search;
  Strings dns_options;
  bool host_access = false;  ///< It may connect to the node.
  // Services of the project, whose first replica's namespace it shares.
  std::string network_service;
  std::string pid_service;
  std::string ipc_service;
  std::vector<VolumesFrom> volumes_from;
  std::vector<Hook> post_start;
  std::vector<Hook> pre_stop;
  std::string mac_address;

  void fields(auto& field) {
    WorkloadSpec::fields(field);
    BERTH_FIELDS(field.optional, healthcheck, networks, extra_hosts, dns, reserved_memory_bytes, reserved_cpu_millis,
                 dns_search, dns_options, host_access, network_service, pid_service, ipc_service, volumes_from,
                 post_start, pre_stop, mac_address);
  }
};

/// Which replicas a service's names and ports lead to.
enum class Traffic {
  running,  ///< The healthy ones, or with none the running ones.
  healthy,
};
constexpr std::array<std::string_view, 2> names(Traffic /*tag*/) { return {"running", "healthy"}; }

/// How the node looks after a service's replicas. A change to it leaves them running.
struct ServicePolicy {
  int replicas = 1;
  RestartPolicy restart;
  std::map<std::string, Dependency> depends_on;
  ServicePorts ports;
  Strings expose;
  std::string container_name;
  StringMap links;  ///< From an alias to a service.
  StringMap labels;
  int update_parallelism = 1;  ///< Zero is all at once.
  bool stop_first = false;
  Strings external_volumes;  ///< Those that must already exist.
  std::string platform;
  PlacementConstraints constraints;
  bool migratable = true;
  int max_reschedules = 10;
  int max_per_node = 0;      ///< Zero is no limit.
  bool start_first = false;  ///< With neither this nor `stop_first`, versions overlap only where a caller needs it.
  int64_t update_delay_ms = 0;
  Traffic traffic = Traffic::running;
  StringMap file_sources;  ///< By target, the file that a secret or config came from. Each start reads it again.
  Defaults defaults = Defaults::strict;
  bool roll_back = false;  ///< A failed update returns to the version before, whatever it has done to their data.
  // The daemon fills these in, from its records.
  StringMap network_names;  ///< By PROJECT/NAME, for those of its networks that were given a name.
  Strings device_volumes;   ///< PROJECT/NAME of the volumes that it mounts as binds.
  /// Its ports obey the machine's firewall, and answer on IPv6 too. Every apply sets this; release 0.1.0 did not.
  bool guarded_ports = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.always, replicas, restart);
    BERTH_FIELDS(field.optional, depends_on, ports, expose, container_name, links, labels);
    field.always("update_parallelism", update_parallelism);
    BERTH_FIELDS(field.optional, stop_first, external_volumes, platform);
    constraints.fields(field);
    BERTH_FIELDS(field.always, migratable, max_reschedules);
    BERTH_FIELDS(field.optional, max_per_node, start_first, update_delay_ms, traffic, file_sources, defaults, roll_back,
                 network_names, device_volumes, guarded_ports);
  }
};

struct ServiceSpec : ReplicaSpec, ServicePolicy {
  std::string place;  ///< Where it was written, for errors.

  void fields(auto& field) {
    ReplicaSpec::fields(field);
    ServicePolicy::fields(field);
    field.optional("place", place);
  }
};

/// A network or a volume, as a project declares it. Its services refer to it by its key.
struct Declaration {
  std::string name;       ///< The one that other projects know it by. Default: PROJECT_KEY, or if external the key.
  bool external = false;  ///< It must exist already, and it is not the project's to remove.
  StringMap labels;
  std::string place;  ///< Where it was written, for errors.
  // For the record of one that a command makes. They are not part of a request.
  int64_t created_ms = 0;
  StringMap annotations;

  void fields(auto& field) { BERTH_FIELDS(field.optional, name, external, labels, place); }
};

struct NetworkSpec : Declaration {
  bool internal = false;
  Addressing addressing;

  void fields(auto& field) {
    Declaration::fields(field);
    BERTH_FIELDS(field.optional, internal, addressing);
  }
};

struct VolumeSpec : Declaration {
  std::string device;      ///< A folder of the node's that holds it, in place of a backend.
  bool read_only = false;  ///< Of such a folder.

  void fields(auto& field) {
    Declaration::fields(field);
    BERTH_FIELDS(field.optional, device, read_only);
  }
};

struct ProjectSpec {
  std::map<std::string, ServiceSpec> services;
  Strings inactive;  ///< In the file under a profile that is off, and so not orphans.
  // By key. One that a service uses and that is not here is the project's own, with the defaults.
  std::map<std::string, NetworkSpec> networks;
  std::map<std::string, VolumeSpec> volumes;

  void fields(auto& field) {
    field.required("services", services);
    BERTH_FIELDS(field.optional, inactive, networks, volumes);
  }
};

inline constexpr int max_replicas = 10'000;

/// The checks that need nothing but the spec.
Result<> validate(const std::string& name, const ServiceSpec& spec);

/// Its reservations. A limit is a ceiling, and holds nothing.
inline Resources resources_of(const ReplicaSpec& spec) {
  return {spec.reserved_memory_bytes, spec.reserved_cpu_millis};
}

/// Those that it asks for, on all its networks.
std::vector<Address> fixed_addresses(const ReplicaSpec& spec);

/// Whether two instances of one replica could not safely run side by side.
inline bool holds_exclusively(const ReplicaSpec& spec) {
  const bool writes = !std::ranges::all_of(spec.volumes, &VolumeMount::read_only);
  const auto may_write = [](const VolumesFrom& from) { return !from.read_only.value_or(false); };
  const bool borrows_writable = std::ranges::any_of(spec.volumes_from, may_write);
  return writes || borrows_writable || !spec.binds.empty() || !spec.devices.empty() || spec.network_host ||
         !spec.network_service.empty() || !fixed_addresses(spec).empty();
}

/// Whether it may connect to the node.
bool has_host_access(const ReplicaSpec& spec);

/// The services whose namespaces it shares.
Strings namespace_lenders(const ReplicaSpec& spec);
/// Those, and the ones whose volumes it shares.
Strings lenders_of(const ReplicaSpec& spec);

/// The features that it needs of a backend.
Strings backend_features(const ReplicaSpec& spec);
/// Those, and the settings that it needs of a node whatever the backend. A node refuses any that it does not know.
Strings node_features(const ReplicaSpec& spec);
bool is_known_to_node(const std::string& feature);

inline bool has_bind(const WorkloadSpec& spec) { return !spec.binds.empty() || !spec.read_only_binds.empty(); }

/// Names in an order in which each follows all that it needs. Fails on a cycle, or on a need that is not there.
Result<Strings> dependency_order(const std::map<std::string, std::map<std::string, Dependency>>& needs);

/// The first thing in it that would let a workload reach the node or another project, if any.
std::optional<std::string> reach_beyond_project(const WorkloadSpec& spec);
std::optional<std::string> reach_beyond_project(const ReplicaSpec& spec);
std::optional<std::string> reach_beyond_project(const ServiceSpec& spec);
/// Likewise for the named one of a project's services, with all that it could get at through shared namespaces and
/// volumes. A name may have several versions.
std::optional<std::string> reach_through_sharing(const std::string& name,
                                                 const std::multimap<std::string, ReplicaSpec>& services);

/// The service's check over the image's, with defaults filled in. Nothing if there is no check to run.
std::optional<HealthCheck> resolve_health(const std::optional<HealthCheck>& asked,
                                          const std::optional<HealthCheck>& image);

/// The networks of a version of a service, by their node-wide keys.
std::map<std::string, Membership> networks_of(const std::string& project, const ReplicaSpec& spec);

Result<> check_extra_hosts(const StringMap& hosts);

}  // namespace berth
