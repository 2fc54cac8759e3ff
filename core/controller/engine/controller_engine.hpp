// SPDX-License-Identifier: Apache-2.0
// A controller's implementation of core/engine.
#pragma once

#include "core/controller/engine/node_client.hpp"
#include "core/engine/engine.hpp"

namespace berth::controller {

std::unique_ptr<engine::Engine> make_controller_engine(Controller& controller);

/// What each of its interfaces works with.
struct ControllerAccess {
  Controller& controller;
  std::shared_ptr<NodeClient> node_client;

  /// For the loop's thread.
  [[nodiscard]] ControlPlane& plane() const { return controller.plane(); }
  /// As Controller::ask(), for a change. What it audits names the client that this thread works for.
  [[nodiscard]] auto order(const auto& change) const {
    return controller.ask([&, actor = engine::ActingFor::actor()] { return plane().state.as(actor, change); });
  }
  /// Returns its decision id.
  [[nodiscard]] Result<std::string> audit(const trust::AuditEvent& event) const {
    return order([&] { return plane().record(event); });
  }
  /// Describes every node again, or only one, and waits for that.
  void refresh(const std::string& only = {}) const;
  /// Waits a moment for the nodes that are being tried for the first time, or are starting.
  void await_node_info() const;
  /// Those that the nodes' backends run, or with a name that backend alone.
  [[nodiscard]] Strings platforms_on_nodes(const std::string& backend) const;
  /// The image that the spec names, for the platform asked for or else one that a node can run.
  Result<std::pair<images::ImageRecord, images::ImageHandle>> find_image(const WorkloadSpec& spec,
                                                                         const std::string& platform) const;
};

Result<std::pair<ImageTraits, images::ImageHandle>> traits_of(
    const Result<std::pair<images::ImageRecord, images::ImageHandle>>& found);
std::unique_ptr<engine::ServiceApi> make_service_api(engine::Engine& engine, const ControllerAccess& access);
std::unique_ptr<engine::ReplicaApi> make_replica_api(engine::Engine& engine, const ControllerAccess& access);
std::unique_ptr<engine::JobApi> make_job_api(engine::Engine& engine, const ControllerAccess& access);
std::unique_ptr<engine::VolumeApi> make_volume_api(engine::Engine& engine, const ControllerAccess& access);
std::unique_ptr<engine::BuildApi> make_build_api(engine::Engine& engine, const ControllerAccess& access);
std::unique_ptr<engine::ClusterApi> make_cluster_api(const ControllerAccess& access);

}  // namespace berth::controller
