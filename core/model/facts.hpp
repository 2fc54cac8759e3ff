// What a node says of itself to a controller.
#pragma once

#include "core/model/backend_status.hpp"
#include "core/model/service.hpp"

namespace berth {

/// A service that was applied on the node itself.
struct LocalService {
  std::string project;
  std::string name;
  int replicas = 0;
  std::string fingerprint;  ///< Equal for equal specs and images.
  std::string backend;
  std::string digest;
  Demand demand;  ///< Of one replica.
  std::vector<int> stopped;
  bool has_volumes = false;

  void fields(auto& field) {
    field.required("project", project);
    field.required("name", name);
    field.required("replicas", replicas);
    field.required("fingerprint", fingerprint);
    field.required("backend", backend);
    field.required("digest", digest);
    field.always("demand", demand);
    field.optional("stopped", stopped);
    field.optional("has_volumes", has_volumes);
  }
};

struct NetworkFacts {
  std::string key;     ///< WireGuard's.
  std::string listen;  ///< The node's cluster.listen. WireGuard has that port, in UDP.
  std::string subnet;
  bool given = false;   ///< The subnet is from its file.
  bool in_use = false;  ///< Instances have addresses in it.

  void fields(auto& field) {
    field.required("key", key);
    field.required("listen", listen);
    field.required("subnet", subnet);
    field.optional("given", given);
    field.optional("in_use", in_use);
  }
};

struct Facts : NodeName {
  int64_t lifetime_ms = 0;  ///< How long they may be believed after they were last confirmed.
  std::string version;
  std::string platform;
  Demand capacity;
  Demand local_use;                     ///< By the work that no controller placed.
  std::vector<BackendStatus> backends;  ///< The ready ones that it offers.
  Strings away;                         ///< Others that it offers, which have been ready and are not now.
  std::string default_backend;
  Strings images;   ///< Digests.
  Strings volumes;  ///< PROJECT/NAME.
  std::vector<LocalService> services;
  std::vector<Port> ports;              ///< Those that its own services publish.
  bool settling = false;                ///< It has only just started, so backends or volumes may be missing here.
  std::optional<NetworkFacts> network;  ///< If it has berth's network.

  void fields(auto& field) {
    NodeName::fields(field);
    field.required("lifetime_ms", lifetime_ms);
    field.always("version", version);
    field.required("platform", platform);
    field.required("capacity", capacity);
    field.always("local_use", local_use);
    field.optional("backends", backends);
    field.optional("away", away);
    field.optional("default_backend", default_backend);
    field.optional("images", images);
    field.optional("volumes", volumes);
    field.optional("services", services);
    field.optional("ports", ports);
    field.optional("settling", settling);
    field.optional("network", network);
  }
};

}  // namespace berth
