// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/jobs/cluster_jobs.hpp"
#include "core/controller/nodes/node_registry.hpp"
#include "core/controller/services/service_reconciler.hpp"

namespace berth::controller {

/// A controller's decisions, with no socket, thread or clock of its own. Use it on its clock's thread.
class ControlPlane {
 public:
  explicit ControlPlane(Environment environment);
  /// Changes nothing.
  Result<> load();
  /// Begins the passes.
  Result<> start(int64_t epoch, const std::vector<PeerConfig>& peers, const std::vector<NodeRecord>& agentless);

  /// Unless it is forced, refuses a node that may still be running placed work, or that holds a volume in use.
  Result<> remove_node(const std::string& id, bool force);
  /// Decides to unload all that the node runs for decisions that are not on record. Returns how many those are.
  Result<size_t> sweep(const std::string& id);
  /// A digest or a signer's key.
  Result<> revoke(const std::string& subject);
  /// Audits something that is about to be done outside the control plane, and returns its decision id.
  Result<std::string> record(trust::AuditEvent event);

  ClusterState state;
  NodeMonitor nodes;
  NodeRegistry registry;
  Mesh mesh;
  Dispatch dispatch;
  ServiceParts services;
  ServiceReconciler reconciler;
  ClusterJobs jobs;

 private:
  void schedule(int64_t delay_ms);
  void pass();
  void take_down_revoked();

  EventLoop::Ticket timer_;
  bool woken_ = false;
  int64_t last_pass_ms_ = 0;
  int64_t rest_ms_ = 0;  ///< How long the last pass took. Resting as long lets changes gather.
  std::string complaint_;
};

}  // namespace berth::controller
