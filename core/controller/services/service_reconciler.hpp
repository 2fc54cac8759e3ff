// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/services/replica_scheduler.hpp"

namespace berth::controller {

/// Runs a node's own planner over each service's placements, as if they were instances that never need restarting, and
/// turns its steps into decisions.
class ServiceReconciler : public PlacementOwner {
 public:
  explicit ServiceReconciler(ServiceParts& parts) : parts_(parts), state_(parts.state) {}

  /// Inside a transaction.
  void reconcile();

  bool fill_request(const Placement& placement, rpc::PlaceRequest& request) override;
  std::optional<ServicePolicy> policy_for(const Placement& placement) override;
  void came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) override;

 private:
  /// What needs no plan. Returns whether the service is ready for one.
  bool prepare(const ServiceRecord& record, const PlacementGroup& group);
  /// A replica that a node had before this controller knew of it has anonymous volumes by another tag.
  void learn_volume_tag(const ServiceRecord& record, const Placement& placement);
  void follow_plan(const policy::Service& service, const PlacementGroup& group, std::vector<policy::Step> steps);
  void take(const policy::Service& service, const PlacementGroup& group, policy::Step step);

  ServiceParts& parts_;
  ClusterState& state_;
};

}  // namespace berth::controller
