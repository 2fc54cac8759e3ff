// SPDX-License-Identifier: Apache-2.0
// core/engine: what a daemon can do, with one interface for each resource and no protocol in it. Call it on a thread
// that may block, and never on the event loop's. An empty project means all, or any.
#pragma once

#include "core/engine/build_api.hpp"
#include "core/engine/cluster_api.hpp"
#include "core/engine/confinement.hpp"
#include "core/engine/container_api.hpp"
#include "core/engine/history.hpp"
#include "core/engine/image_api.hpp"
#include "core/engine/image_grants.hpp"
#include "core/engine/job_api.hpp"
#include "core/engine/network_api.hpp"
#include "core/engine/service_api.hpp"
#include "core/engine/tokens.hpp"
#include "core/engine/volume_api.hpp"
#include "core/policy/resources/catalog.hpp"
#include "core/trust/keys.hpp"
#include "core/trust/trust.hpp"

namespace berth::engine {

/// What a node and a controller each have one of, and what they say of themselves.
class SystemApi {
 public:
  using CatalogEdit = std::function<Result<>(policy::Catalog&, const policy::ServiceRecords&)>;

  virtual ~SystemApi() = default;
  virtual std::vector<BackendStatus> backends() = 0;
  virtual std::vector<NodeStatus> nodes() = 0;
  /// Removes the instances and roots that the node's own store does not know. Returns how many those were.
  virtual Result<size_t> remove_strays(const std::string& node) = 0;
  /// Stores what `edit` changes, if anything, and then a controller audits `event` unless that has no name.
  virtual Result<> with_catalog(const trust::AuditEvent& event, const CatalogEdit& edit) = 0;
  /// A controller audits it.
  virtual Result<> note(const trust::AuditEvent& /*event*/) { return {}; }
  /// A client hears of an instance's end just before it is destroyed. This waits a moment for that to be done.
  virtual void let_removals_finish() {}
  /// Whether it is worth waiting for any of these instances to go. Fails if the backend of one cannot end or destroy
  /// it.
  virtual Result<bool> any_is_going(const Strings& /*instances*/) { return false; }

  /// Copies of the records of a project's services, but for those that are being removed.
  std::vector<ServiceRecord> services_of(const std::string& project) {
    std::vector<ServiceRecord> found;
    (void)with_catalog({}, [&](const policy::Catalog& /*catalog*/, const policy::ServiceRecords& services) {
      for (const ServiceRecord* service : services) {
        if (service->project == project && !service->removing) found.push_back(*service);
      }
      return Result<>();
    });
    return found;
  }
};

/// The interfaces refer to it, so it stays where it is made. Their public methods are the same for every daemon; their
/// virtual ones are what a node and a controller do differently.
struct Engine {
  Engine(const DaemonConfig& its_config, const trust::Identity& its_identity, images::Images& its_images,
         trust::Trust& its_trust, Events& its_events, store::Store& store)
      : config(its_config),
        identity(its_identity),
        image_store(its_images),
        trust(its_trust),
        events(its_events),
        records(store),
        tokens(store, its_trust),
        image_grants(store),
        history(store, its_images) {}

  /// Before the first request, and before any image can be collected.
  Result<> load() {
    BERTH_TRY(tokens.load());
    BERTH_TRY(image_grants.load());
    return history.load();
  }

  const DaemonConfig& config;
  const trust::Identity& identity;
  images::Images& image_store;
  trust::Trust& trust;
  Events& events;
  store::Store& records;
  Tokens tokens;
  ImageGrants image_grants;
  History history;
  ProjectLocks project_locks;

  std::unique_ptr<SystemApi> system;
  std::unique_ptr<ImageApi> images;
  std::unique_ptr<BuildApi> builds;
  std::unique_ptr<ServiceApi> services;
  std::unique_ptr<ReplicaApi> replicas;
  std::unique_ptr<JobApi> jobs;
  std::unique_ptr<VolumeApi> volumes;
  NetworkApi networks{*this};
  /// Reads the daemon's file and the plugin folders again. Only berthd has it.
  std::function<Result<std::vector<BackendChange>>()> reload_backends;
  std::unique_ptr<ClusterApi> cluster;  ///< Null on a node.
  // These are null on a controller.
  std::unique_ptr<ContainerApi> containers;
  std::unique_ptr<ContainerFilesApi> container_files;
  std::unique_ptr<ContainerStreamsApi> container_streams;
};

}  // namespace berth::engine
