// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/rescheduler.hpp"

#include "core/base/log.hpp"
#include "core/model/back_off.hpp"

namespace berth::controller {
namespace {

constexpr BackOff move_back_off{2000, 300'000};
/// This long in one place clears the count.
constexpr int64_t calm_ms = 3'600'000;

}  // namespace

int Rescheduler::recent_reschedules(const Placement& placement) const {
  return state_.env.clock.wall_ms() - placement.decided_ms >= calm_ms ? 0 : placement.reschedules;
}

std::optional<std::string> Rescheduler::reason_to_stay(const ServiceRecord& record, const Placement& placement) const {
  if (!placement.delivered) return "the node has not said what became of the decision";
  if (!placement.volumes.empty()) return "it has a volume";
  if (!placement.movable) return record.policy.constraints.node.empty() ? "it is not migratable" : "it is pinned";
  if (placement.desired == DesiredState::run && nodes_.is_lost(placement.node) &&
      recent_reschedules(placement) >= record.policy.max_reschedules) {
    return cat("it has been moved ", placement.reschedules, " times, which is max_reschedules");
  }
  return std::nullopt;
}

bool Rescheduler::is_leaving(const ServiceRecord& record, const Placement& placement) const {
  const bool lost = nodes_.is_lost(placement.node);
  if (placement.desired == DesiredState::unload) {
    // It is in nobody's way, and its replica may have been placed again already.
    return placement.movable && placement.delivered && (lost || !nodes_.session(placement.node).tried);
  }
  if ((!lost && !state_.nodes.at(placement.node).draining) || reason_to_stay(record, placement)) return false;
  // What has run to its end is not run again.
  if (placement.desired == DesiredState::run && placement.report && placement.report->over &&
      placement.report->round == placement.round && !record.removing) {
    return false;
  }
  if (!lost) return placement.desired == DesiredState::run;
  const int count = recent_reschedules(placement);
  const int64_t age_ms = state_.env.clock.wall_ms() - placement.decided_ms;
  return count == 0 || age_ms < 0 || age_ms >= move_back_off.ms_after(count - 1);
}

void Rescheduler::release_leaving(const ServiceRecord& record, const PlacementGroup& group) {
  for (const Placement* placement : group) {
    const bool lost = nodes_.is_lost(placement->node);
    if (placement->alerted && nodes_.session(placement->node).answering)
      state_.placements.edit(placement->decision).alerted = false;
    if (placement->desired == DesiredState::unload) continue;
    if (!is_leaving(record, *placement)) {
      const auto reason =
          lost && !placement->alerted && !placement->ended() ? reason_to_stay(record, *placement) : std::nullopt;
      if (!reason) continue;
      state_.placements.edit(placement->decision).alerted = true;
      state_.audit("alert", *placement, "the replica stays on its lost node, since " + *reason);
      state_.then([key = record.key(), node = placement->node, reason] {
        log::error("a replica of service ", key, " stays on node ", node, ", which is lost, since ", *reason);
      });
      continue;
    }
    const bool wanted = !record.removing && placement->replica <= record.policy.replicas &&
                        !contains(record.stopped, placement->replica);
    const bool succeeded = std::ranges::any_of(group, [&](const Placement* other) {
      return other->replica == placement->replica && other->desired == DesiredState::run &&
             !is_leaving(record, *other) && other->report &&
             ((other->report->serving && !other->report->warming) || other->report->over);
    });
    if (!wanted || succeeded)
      state_.direct(placement->decision, DesiredState::unload, lost ? "the node is lost" : "the node is drained");
  }
}

policy::ServiceMap Rescheduler::staying(const PlacementGroups& groups, const std::string& project) const {
  policy::ServiceMap services;
  for (const auto& [key, record] : policy::in_project(state_.services.all(), project)) {
    policy::Service& service = services[key] = {record};
    for (const Placement* placement : groups.at(key)) {
      if (!is_leaving(record, *placement))
        service.replicas.emplace_back(replica_from(*placement)).unreachable =
            !nodes_.session(placement->node).answering;
    }
  }
  return services;
}

}  // namespace berth::controller
