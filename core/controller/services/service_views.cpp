// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/service_views.hpp"

namespace berth::controller {

PlacementGroups placement_groups(const ClusterState& state) {
  PlacementGroups all;
  for (const auto& [key, record] : state.services.all()) all[key];
  for (const auto& [decision, placement] : state.placements.all()) {
    if (!placement.is_job()) all[placement.key()].push_back(&placement);
  }
  for (auto& [key, group] : all)
    std::ranges::sort(group, [](const auto* a, const auto* b) { return a->sequence < b->sequence; });
  return all;
}

bool has_instance(const Placement& placement) {
  return placement.report && placement.report->row && !placement.report->row->instance.empty();
}

policy::Replica replica_from(const Placement& placement) {
  policy::Replica replica;
  replica.instance = placement.decision;
  replica.replica = placement.replica;
  replica.sequence = placement.sequence;
  replica.revision = placement.revision;
  replica.backend = placement.backend;
  replica.has_volumes = !placement.volumes.empty();
  replica.exclusive = !placement.movable;
  replica.dismissed = placement.desired != DesiredState::run;
  if (!placement.report || !placement.report->row) return replica;
  const AssignmentReport& report = *placement.report;
  replica.proven = report.proven;
  replica.unconfirmed = report.unconfirmed;
  replica.rejoining = report.warming;
  replica.hooks_due = report.hooks_due;
  replica.proven_ms = report.resting ? 1 : 0;  // The planner's clock stands at zero here.
  if (placement.ended()) replica.exit = report.exit.value_or(ExitRecord{.started = false});
  if (report.round < placement.round) return replica;
  if (report.row->state == ReplicaState::running) replica.life = policy::Replica::Life::running;
  replica.started_ms = report.serving ? 1 : 0;
  // The node restarts what fails, so the planner would never see it end.
  const bool has_failed = (report.exit && report.exit->code) || report.rollout == Rollout::failed;
  replica.failing = has_failed && !report.over;
  replica.unstarted = report.exit && !report.exit->started;
  replica.health = has_failed && !report.proven && !report.over ? Health::unhealthy : report.row->health;
  return replica;
}

const LocalService* own_service(const NodeRecord& node, const ServiceRecord& record) {
  for (size_t index = 0; node.info && index < node.info->services.size(); ++index) {
    const LocalService& own = node.info->services[index];
    if (own.project == record.project && own.name == record.name) return &own;
  }
  return nullptr;
}

}  // namespace berth::controller
