// Rollouts: the rows of `berth ps`.
#include "core/cluster/rollouts.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

ReplicaStatus blank_row(const ServiceRecord& record, int replica) {
  return {.project = record.project,
          .name = record.name,
          .replica = replica,
          .backend = record.current.backend,
          .image = record.current.spec.image,
          .revision = record.current.revision,
          .ports = record.policy.ports,
          .expose = record.policy.expose,
          .labels = record.policy.labels};
}

}  // namespace

std::pair<ReplicaStatus, Rollout> Rollouts::row_of(const ServiceRecord& record, const Placement& placement) const {
  const auto& report = placement.report;
  ReplicaStatus row = report && report->row ? *report->row : blank_row(record, placement.replica);
  Rollout verdict = report ? report->rollout : Rollout::working;
  std::tie(row.project, row.name, row.replica) = std::tie(record.project, record.name, placement.replica);
  row.node = placement.node;
  row.decision = placement.decision;
  row.revision = placement.revision;
  row.reschedules = placement.reschedules;
  const auto override = [&](ReplicaState state, std::string reason, Rollout instead) {
    row.state = state;
    row.reason = std::move(reason);
    verdict = instead;
  };
  const Contact& contact = targets_.contact(placement.node);
  const std::string objection = dispatch_.objection(placement.decision);
  if (contact.tried && !contact.answering && !placement.ended()) {
    const bool lost = targets_.is_lost(placement.node);
    const auto stays = lost ? reason_to_stay(record, placement) : std::nullopt;
    override(lost && placement.settled ? ReplicaState::lost : ReplicaState::unknown,
             cat("its node is ", lost ? "lost" : "unreachable", stays ? ", and it stays there, since " + *stays : ""),
             stays ? Rollout::failed : Rollout::working);
    row.health = Health::none;
  } else if (!objection.empty()) {
    override(row.state, "its node refused a change: " + objection, Rollout::failed);
  } else if (placement.want != Want::run && !placement.ended()) {
    override(ReplicaState::stopping, {}, Rollout::working);
  } else if (placement.want != Want::run && !contains(record.stopped, placement.replica)) {
    const bool failed = !record.halted.empty() && placement.revision == record.current.revision;
    override(failed ? ReplicaState::failed : ReplicaState::restarting,
             failed ? "the update is halted, since " + record.halted : "", Rollout::working);
  } else if (!report || report->round < placement.round) {
    override(report ? ReplicaState::restarting : ReplicaState::starting, {}, Rollout::working);
  } else if (report->generation < placement.generation) {
    verdict = Rollout::working;
  }
  return {row, verdict};
}

ServiceStatus Rollouts::status_of(const ServiceRecord& record, const Group& group) const {
  const Version& current = record.current;
  ServiceStatus status{record.project, record.name, current.spec.image, current.image.digest, current.backend};
  const Hindrances hindrances = hindrances_.contains(record.key()) ? hindrances_.at(record.key()) : Hindrances{};
  const std::string waiting_for = hindrances.obstacle ? hindrances.obstacle->message : hindrances.blocked_by;
  const bool hopeless = hindrances.obstacle && hindrances.obstacle->status != Status::unavailable;
  if (!record.halted.empty()) status.judge(Rollout::failed, "the update is halted, since " + record.halted);
  if (hindrances.obstacle) status.judge(hopeless ? Rollout::failed : Rollout::working, waiting_for);
  if (!record.adopt_from.empty()) status.judge(Rollout::working, "it is being adopted");
  if (record.removing) status.judge(Rollout::working, "it is being removed");
  if (record.previous || record.restart_owed)
    status.judge(Rollout::working, waiting_for.empty() ? "it is being updated" : waiting_for);

  std::map<int, Group> slots;
  for (int number = 1; number <= record.policy.replicas && !record.removing; ++number) slots[number];
  for (const Placement* placement : group) {
    const bool surplus =
        placement->want == Want::unload && placement->movable && !targets_.contact(placement->node).answering;
    const bool outdated = placement->revision != current.revision && record.halted.empty();
    if (outdated && !surplus) status.judge(Rollout::working, "it is being updated");
    if (!surplus && (!placement->ended() || (!outdated && placement->want != Want::unload)))
      slots[placement->replica].push_back(placement);
  }
  for (const auto& [number, slot] : slots) {
    for (const Placement* placement : slot) {
      auto [row, verdict] = row_of(record, *placement);
      if (row.reason.empty() && row.state == ReplicaState::restarting && placement->ended()) row.reason = waiting_for;
      status.judge(verdict, row.reason.empty() ? cat("it is ", name_of(row.state)) : row.reason);
      status.replicas.push_back(std::move(row));
    }
    if (!slot.empty()) continue;
    ReplicaStatus& row = status.replicas.emplace_back(blank_row(record, number));
    const bool stopped = contains(record.stopped, number);
    row.state = stopped ? ReplicaState::stopped : ReplicaState::pending;
    row.reason = stopped ? "it was stopped; see `berth start`" : waiting_for;
    status.judge(stopped ? Rollout::failed : Rollout::working, row.reason.empty() ? "it is pending" : row.reason);
  }
  return status;
}

std::vector<ServiceStatus> Rollouts::statuses(const std::string& project) const {
  std::vector<ServiceStatus> all;
  for (const auto& [key, group] : groups()) {
    const ServiceRecord* record = state_.services.find(key);
    if (record != nullptr && (project.empty() || record->project == project)) all.push_back(status_of(*record, group));
  }
  return all;
}

}  // namespace berth
