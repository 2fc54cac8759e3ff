// SPDX-License-Identifier: Apache-2.0
// What a node says of itself to a controller.
#pragma once

#include "core/model/backend_status.hpp"
#include "core/model/input_policy.hpp"
#include "core/model/service.hpp"
#include "core/model/settings/trust_config.hpp"

namespace berth {

/// A service that was applied on the node itself.
struct LocalService {
  std::string project;
  std::string name;
  int replicas = 0;
  std::string fingerprint;  ///< Equal for equal specs and images.
  std::string backend;
  std::string digest;
  Resources resources;  ///< Of one replica.
  std::vector<int> stopped;
  bool has_volumes = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, project, name, replicas, fingerprint, backend, digest);
    field.always("demand", resources);
    BERTH_FIELDS(field.optional, stopped, has_volumes);
  }
};

struct NetworkInfo {
  std::string key;     ///< WireGuard's.
  std::string listen;  ///< The node's cluster.listen. WireGuard has that port, in UDP.
  std::string subnet;
  bool given = false;        ///< The subnet is from its file.
  bool in_use = false;       ///< Instances have addresses in it.
  bool port_ranges = false;  ///< It knows a ServicePort's count, and IPv6 in its host_ip.
  InputPolicies firewall;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, key, listen, subnet);
    BERTH_FIELDS(field.optional, given, in_use, port_ranges, firewall);
  }
};

/// What a node's backends have that its store does not know, by id.
struct StrayList {
  Strings instances;
  Strings roots;

  void fields(auto& field) { BERTH_FIELDS(field.always, instances, roots); }
};

struct NodeInfo : NodeName {
  int64_t lifetime_ms = 0;  ///< How long this may be believed after it was last confirmed.
  std::string version;
  std::string platform;
  Resources capacity;
  Resources local_use;                  ///< By the work that no controller placed.
  std::vector<BackendStatus> backends;  ///< The ready ones that it offers.
  Strings away;                         ///< Others that it offers, which have been ready and are not now.
  std::string default_backend;
  Strings images;   ///< Digests.
  Strings volumes;  ///< PROJECT/NAME.
  std::vector<LocalService> services;
  ServicePorts ports;                  ///< Those that its own services publish.
  bool starting = false;               ///< It has only just started, so backends or volumes may be missing here.
  std::optional<NetworkInfo> network;  ///< If it has berth's network.
  std::optional<StrayList> strays;     ///< If it has any.

  void fields(auto& field) {
    NodeName::fields(field);
    field.required("lifetime_ms", lifetime_ms);
    field.always("version", version);
    BERTH_FIELDS(field.required, platform, capacity);
    field.always("local_use", local_use);
    BERTH_FIELDS(field.optional, backends, away, default_backend, images, volumes, services, ports);
    field.optional("settling", starting);
    BERTH_FIELDS(field.optional, network, strays);
  }
};

enum class Origin { added, peers, agentless };
constexpr std::array<std::string_view, 3> names(Origin /*tag*/) { return {"added", "peers", "agentless"}; }

/// A row of `berth nodes`.
struct NodeStatus : NodeName {
  std::string address;
  std::string key;
  Tier tier = Tier::trusted;
  bool alive = true;
  std::string platform;
  std::string version;
  Strings backends;
  Resources capacity;
  Resources use;
  // Only a controller has these.
  std::optional<Origin> origin;
  std::optional<bool> lost;
  std::optional<bool> draining;
  std::optional<std::string> reason;
  std::optional<std::string> subnet;
  std::optional<int> placements;
  std::optional<Strings> unrecognised;
  // Both may have this.
  std::optional<StrayList> strays;

  void fields(auto& field) {
    NodeName::fields(field);
    BERTH_FIELDS(field.always, address, key, tier, alive, platform, version, backends, capacity, use);
    BERTH_FIELDS(field.optional, origin, lost, draining, reason, subnet, placements, unrecognised, strays);
  }
};

}  // namespace berth
