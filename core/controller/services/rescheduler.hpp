// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/nodes/node_monitor.hpp"
#include "core/controller/services/service_views.hpp"

namespace berth::controller {

/// Moves replicas off nodes that are lost or drained. One that is leaving is hidden from the planner, which then fills
/// its place. It is given up only once that has worked.
class Rescheduler {
 public:
  Rescheduler(ClusterState& state, const NodeMonitor& nodes) : state_(state), nodes_(nodes) {}

  /// The services of a project, or of all, without the placements that are leaving.
  [[nodiscard]] policy::ServiceMap staying(const PlacementGroups& groups, const std::string& project) const;
  [[nodiscard]] bool is_leaving(const ServiceRecord& record, const Placement& placement) const;
  /// Why it stays on its lost or drained node, if it must.
  [[nodiscard]] std::optional<std::string> reason_to_stay(const ServiceRecord& record,
                                                          const Placement& placement) const;
  [[nodiscard]] int recent_reschedules(const Placement& placement) const;
  /// Unloads those that have been replaced, and raises an alert for those that cannot be. Inside a transaction.
  void release_leaving(const ServiceRecord& record, const PlacementGroup& group);

 private:
  ClusterState& state_;
  const NodeMonitor& nodes_;
};

}  // namespace berth::controller
