// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/dispatch.hpp"
#include "core/controller/services/blockers.hpp"
#include "core/controller/services/rescheduler.hpp"
#include "core/policy/placement/scheduler.hpp"
#include "core/policy/services/planner.hpp"

namespace berth::controller {

/// Decides which nodes a service's new replicas go to.
class ReplicaScheduler {
 public:
  ReplicaScheduler(ClusterState& state, const NodeMonitor& nodes, Dispatch& dispatch, const Rescheduler& rescheduler,
                   Blockers& blockers)
      : state_(state), nodes_(nodes), dispatch_(dispatch), rescheduler_(rescheduler), blockers_(blockers) {}

  [[nodiscard]] Result<policy::ScheduleRequest> request_for(const ServiceRecord& record, const Version& version,
                                                            int replica) const;
  /// But for its node and backend.
  [[nodiscard]] Placement placement_for(const ServiceRecord& record, const Version& version, int replica) const;
  /// Fails if the next replica to be updated would lack room even once its old copy had stopped.
  [[nodiscard]] Result<> check_room_for_update(const ServiceRecord& record, const PlacementGroup& group) const;

  // Inside a transaction.
  /// Carries out the planner's launches.
  void launch(const ServiceRecord& record, const PlacementGroup& group, std::span<const policy::Step> steps);
  /// Takes over the replicas that nodes run as their own. Returns whether the service must still wait for that.
  bool adopt(const ServiceRecord& record, const PlacementGroup& group);

 private:
  void place(const ServiceRecord& record, const PlacementGroup& slot, const policy::Step& step,
             const policy::Choice& choice);
  void cannot_place(const ServiceRecord& record, const std::string& revision, const policy::Decision& decision);

  ClusterState& state_;
  const NodeMonitor& nodes_;
  Dispatch& dispatch_;
  const Rescheduler& rescheduler_;
  Blockers& blockers_;
};

/// What both the reconciler and the commands work with.
struct ServiceParts {
  ClusterState& state;
  const NodeMonitor& nodes;
  Dispatch& dispatch;
  Blockers blockers{state};
  Rescheduler rescheduler{state, nodes};
  ReplicaScheduler scheduler{state, nodes, dispatch, rescheduler, blockers};
};

}  // namespace berth::controller
