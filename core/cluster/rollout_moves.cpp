// Rollouts: replicas on nodes that are lost or drained. One that is leaving is hidden from the planner, which then
// fills its place. It is given up only once that has worked.
#include "core/cluster/rollouts.hpp"
#include "core/log/log.hpp"
#include "core/model/back_off.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr BackOff move_back_off{2000, 300'000};
/// This long in one place clears the count.
constexpr int64_t calm_ms = 3'600'000;

}  // namespace

int Rollouts::recent_reschedules(const Placement& placement) const {
  return state_.env.clock.wall_ms() - placement.decided_ms >= calm_ms ? 0 : placement.reschedules;
}

std::optional<std::string> Rollouts::reason_to_stay(const ServiceRecord& record, const Placement& placement) const {
  if (!placement.settled) return "the node has not said what became of the decision";
  if (!placement.volumes.empty()) return "it has a volume";
  if (!placement.movable) return record.policy.siting.node.empty() ? "it is not migratable" : "it is pinned";
  if (placement.want == Want::run && targets_.is_lost(placement.node) &&
      recent_reschedules(placement) >= record.policy.max_reschedules) {
    return cat("it has been moved ", placement.reschedules, " times, which is max_reschedules");
  }
  return std::nullopt;
}

bool Rollouts::is_leaving(const ServiceRecord& record, const Placement& placement) const {
  const bool lost = targets_.is_lost(placement.node);
  if (placement.want == Want::unload) {
    // It is in nobody's way, and its replica may have been placed again already.
    return placement.movable && placement.settled && (lost || !targets_.contact(placement.node).tried);
  }
  if ((!lost && !state_.targets.at(placement.node).draining) || reason_to_stay(record, placement)) return false;
  // What has run to its end is not run again.
  if (placement.want == Want::run && placement.report && placement.report->over &&
      placement.report->round == placement.round && !record.removing) {
    return false;
  }
  if (!lost) return placement.want == Want::run;
  const int count = recent_reschedules(placement);
  const int64_t age_ms = state_.env.clock.wall_ms() - placement.decided_ms;
  return count == 0 || age_ms < 0 || age_ms >= move_back_off.ms_after(count - 1);
}

void Rollouts::see_off(const ServiceRecord& record, const Group& group) {
  for (const Placement* placement : group) {
    const bool lost = targets_.is_lost(placement->node);
    if (placement->alerted && targets_.contact(placement->node).answering)
      state_.placements.edit(placement->decision).alerted = false;
    if (placement->want == Want::unload) continue;
    if (!is_leaving(record, *placement)) {
      const auto reason =
          lost && !placement->alerted && !placement->ended() ? reason_to_stay(record, *placement) : std::nullopt;
      if (!reason) continue;
      state_.placements.edit(placement->decision).alerted = true;
      state_.chain("alert", *placement, "it stays on its lost node, since " + *reason);
      state_.then([key = record.key(), node = placement->node, reason] {
        log::error("a replica of service ", key, " stays on node ", node, ", which is lost, since ", *reason);
      });
      continue;
    }
    const bool wanted = !record.removing && placement->replica <= record.policy.replicas &&
                        !contains(record.stopped, placement->replica);
    const bool succeeded = std::any_of(group.begin(), group.end(), [&](const Placement* other) {
      return other->replica == placement->replica && other->want == Want::run && !is_leaving(record, *other) &&
             other->report && ((other->report->serving && !other->report->warming) || other->report->over);
    });
    if (!wanted || succeeded)
      state_.direct(placement->decision, Want::unload, lost ? "its node is lost" : "its node is drained");
  }
}

}  // namespace berth
