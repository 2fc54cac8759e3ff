// A service, as a user asks for it.
#pragma once

#include "core/model/siting.hpp"
#include "core/model/workload.hpp"

namespace berth {

/// A service's place on one network.
struct Membership {
  Strings aliases;
  bool internal = false;  ///< It gives no way out.
  bool external = false;  ///< Every project that names it shares it.

  void fields(auto& field) {
    field.optional("aliases", aliases);
    field.optional("internal", internal);
    field.optional("external", external);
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
    field.optional("restart", restart);
    field.optional("optional", optional);
  }
};

enum class RestartWhen { no, always, on_failure };
constexpr std::array<std::string_view, 3> names(RestartWhen /*tag*/) { return {"no", "always", "on-failure"}; }

struct RestartPolicy {
  RestartWhen when = RestartWhen::no;
  int max_attempts = 0;  ///< Zero is no limit.
  int64_t delay_ms = 0;  ///< The least wait.

  void fields(auto& field) {
    field.always("when", when);
    field.optional("max_attempts", max_attempts);
    field.optional("delay_ms", delay_ms);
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

  void fields(auto& field) {
    WorkloadSpec::fields(field);
    field.optional("healthcheck", healthcheck);
    field.optional("networks", networks);
    field.optional("extra_hosts", extra_hosts);
    field.optional("dns", dns);
    field.optional("reserved_memory_bytes", reserved_memory_bytes);
    field.optional("reserved_cpu_millis", reserved_cpu_millis);
  }
};

/// How the node looks after a service's replicas. A change to it leaves them running.
struct ServicePolicy {
  int replicas = 1;
  RestartPolicy restart;
  std::map<std::string, Dependency> depends_on;
  std::vector<Port> ports;
  Strings expose;
  std::string container_name;
  StringMap links;  ///< From an alias to a service.
  StringMap labels;
  int update_parallelism = 1;  ///< Zero is all at once.
  bool stop_first = false;
  Strings external_volumes;  ///< Those that must already exist.
  std::string platform;
  Siting siting;
  bool migratable = true;
  int max_reschedules = 10;
  int max_per_node = 0;  ///< Zero is no limit.

  void fields(auto& field) {
    field.always("replicas", replicas);
    field.always("restart", restart);
    field.optional("depends_on", depends_on);
    field.optional("ports", ports);
    field.optional("expose", expose);
    field.optional("container_name", container_name);
    field.optional("links", links);
    field.optional("labels", labels);
    field.always("update_parallelism", update_parallelism);
    field.optional("stop_first", stop_first);
    field.optional("external_volumes", external_volumes);
    field.optional("platform", platform);
    siting.fields(field);
    field.always("migratable", migratable);
    field.always("max_reschedules", max_reschedules);
    field.optional("max_per_node", max_per_node);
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

struct ProjectSpec {
  std::map<std::string, ServiceSpec> services;
  Strings inactive;  ///< In the file under a profile that is off, and so not orphans.

  void fields(auto& field) {
    field.required("services", services);
    field.optional("inactive", inactive);
  }
};

inline constexpr int max_replicas = 10'000;

/// The checks that need nothing but the spec.
Result<> validate(const std::string& name, const ServiceSpec& spec);

/// Its reservations. Without one for memory, its limit; a limit on CPU is no claim, since time can be shared.
inline Demand demand_of(const ReplicaSpec& spec) {
  return {spec.reserved_memory_bytes > 0 ? spec.reserved_memory_bytes : spec.memory_bytes, spec.reserved_cpu_millis};
}

/// Whether two instances of one replica could not safely run side by side.
inline bool holds_exclusively(const ReplicaSpec& spec) {
  const bool writes =
      std::any_of(spec.volumes.begin(), spec.volumes.end(), [](const auto& it) { return !it.read_only; });
  return writes || !spec.binds.empty() || !spec.devices.empty() || spec.network_host;
}

inline bool has_bind(const WorkloadSpec& spec) { return !spec.binds.empty() || !spec.read_only_binds.empty(); }

/// Whether one of the others is published where this one would be.
bool clashes(const Port& port, const std::vector<Port>& others);

/// Names in an order in which each follows all that it needs. Fails on a cycle, or on a need that is not there.
Result<Strings> dependency_order(const std::map<std::string, std::map<std::string, Dependency>>& needs);

/// The first thing in it that would let a workload reach the node or another project, if any.
std::optional<std::string> reach_beyond_project(const WorkloadSpec& spec);
std::optional<std::string> reach_beyond_project(const ServiceSpec& spec);

}  // namespace berth
