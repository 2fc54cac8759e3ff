#pragma once

#include "core/cluster/job_queue.hpp"

namespace berth {

/// A controller's decisions, with no socket, thread or clock of its own. Use it on its clock's thread.
class ControlPlane {
 public:
  explicit ControlPlane(Environment environment);
  /// Changes nothing.
  Result<> load();
  /// Begins the passes.
  Result<> start(int64_t epoch, const std::vector<PeerConfig>& peers, const std::vector<Target>& agentless);

  /// Unless it is forced, refuses a node that may still be running placed work, or that holds a volume in use.
  Result<> remove_node(const std::string& id, bool force);
  /// Decides to unload all that the node runs for decisions that are not on record. Returns how many those are.
  Result<size_t> sweep(const std::string& id);
  /// A digest or a signer's key.
  Result<> revoke(const std::string& subject);
  /// Chains something that is about to be done outside the control plane, and returns its decision id.
  Result<std::string> record(AuditEvent event);

  ClusterState state;
  Targets targets;
  Mesh mesh;
  Dispatch dispatch;
  Rollouts services;
  JobQueue jobs;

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

}  // namespace berth
