// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/service_reconciler.hpp"

#include "core/policy/services/dependencies.hpp"

namespace berth::controller {
namespace {

constexpr int64_t first_answer_ms = 1000;

/// The version before keeps its ports, but for any that has passed to another service.
ServicePorts ports_kept_by(const Version& version, const ServiceRecord& record, const ClusterState& state) {
  ServicePorts ports = *version.ports;
  for (const auto& [key, other] : policy::in_project(state.services.all(), record.project)) {
    if (other.name == record.name) continue;
    std::erase_if(ports, [&theirs = other.policy.ports](const ServicePort& it) {
      return it.published != 0 && clashes(it, theirs);
    });
  }
  return ports;
}

}  // namespace

void ServiceReconciler::reconcile() {
  const PlacementGroups groups = placement_groups(state_);
  Strings ready;
  for (const auto& [key, record] : state_.services.all()) {
    if (prepare(record, groups.at(key))) ready.push_back(key);
  }
  policy::ServiceMap services;  // One project's at a time.
  for (const std::string& key : ready) {
    const ServiceRecord& record = state_.services.at(key);
    if (!services.contains(key)) services = parts_.rescheduler.staying(groups, record.project);
    policy::Service& service = services.at(key);
    policy::PlanContext context =
        policy::plan_context(service, services, parts_.scheduler.check_room_for_update(record, groups.at(key)));
    context.room_for_one_more = !parts_.blockers.of(key).crowded;
    for (const Placement* placement : groups.at(key)) {
      if (placement->report && placement->report->proven && parts_.rescheduler.is_leaving(record, *placement))
        context.moving.insert(placement->replica);
    }
    parts_.blockers.of(key).blocked_by = context.blocked_by;
    service.record.policy.restart = {};  // It is the node that restarts an instance.
    policy::Plan next = policy::plan(service.record, service.replicas, context);
    service.record.policy.restart = record.policy.restart;
    follow_plan(service, groups.at(key), std::move(next.steps));
  }
  parts_.blockers.forget_removed_services();
}

bool ServiceReconciler::prepare(const ServiceRecord& record, const PlacementGroup& group) {
  Blockers::OfService& blockers = parts_.blockers.of(record.key());
  blockers.obstacle.reset();
  if (parts_.scheduler.adopt(record, group)) return false;
  blockers.updating = record.previous.has_value();
  for (const Placement* placement : group) {
    learn_volume_tag(record, *placement);
    // An adopted replica's version is not on record.
    blockers.updating |= placement->revision != record.current.revision && !placement->ended();
    // The planner would wait for it to end, which on a silent node nobody sees.
    if (placement->desired == DesiredState::stop && (record.removing || placement->replica > record.policy.replicas))
      state_.direct(placement->decision, DesiredState::unload, "the replica is removed");
  }
  return true;
}

void ServiceReconciler::follow_plan(const policy::Service& service, const PlacementGroup& group,
                                    std::vector<policy::Step> steps) {
  const std::string key = service.record.key();
  const ServiceRecord& record = state_.services.at(key);
  std::vector<policy::Step> launches;
  bool erased = false;
  for (policy::Step& step : steps) {
    erased = erased || step.kind == policy::Step::Kind::erase;
    step.kind == policy::Step::Kind::launch ? launches.push_back(std::move(step))
                                            : take(service, group, std::move(step));
  }
  if (Blockers::OfService& blockers = parts_.blockers.of(key); !blockers.updating) blockers.crowded = false;
  // Just after a start, they would all go to whichever node had answered first.
  const auto is_about_to_answer = [this](const auto& entry) {
    const NodeSession& session = parts_.nodes.session(entry.first);
    return !session.tried && state_.steady_ms() - session.heard_ms < first_answer_ms;
  };
  if (!launches.empty() && std::ranges::none_of(state_.nodes.all(), is_about_to_answer))
    parts_.scheduler.launch(record, group, launches);
  parts_.rescheduler.release_leaving(record, group);
  // What is leaving a node that answers is waited for. A lost node's goes when that returns.
  const auto at_hand = [this](const Placement* it) { return parts_.nodes.session(it->node).answering; };
  if (!erased || std::ranges::any_of(group, at_hand)) return;
  state_.audit("service.removed", record);
  state_.services.erase(key);
}

void ServiceReconciler::learn_volume_tag(const ServiceRecord& record, const Placement& placement) {
  const int number = placement.replica;
  if (placement.desired != DesiredState::run || placement.volumes.empty() || !has_instance(placement) ||
      placement.report->volume_tag == record.volume_tag(number))
    return;
  std::map<int, std::string> tags{{number, placement.report->volume_tag}, {number + 1, record.volume_tag(number + 1)}};
  for (const VolumeTag& known : record.volume_tags) tags.emplace(known.from, known.tag);
  auto& stored = state_.services.edit(record.key()).volume_tags;
  stored.clear();
  for (const auto& [from, tag] : tags) stored.push_back({from, tag});
}

void ServiceReconciler::take(const policy::Service& service, const PlacementGroup& group, policy::Step step) {
  using enum DesiredState;
  const ServiceRecord& record = service.record;
  const bool exists = !record.removing && step.replica <= record.policy.replicas;
  switch (step.kind) {
    case policy::Step::Kind::stop:
      return state_.direct(step.instance, exists ? stop : unload,
                           exists ? "the replica is replaced" : "the replica is removed");
    case policy::Step::Kind::forget: {
      // Its successor takes its logs over only when it is launched.
      const auto awaits_launch = [&step](const Placement* it) {
        return it->replica == step.replica && it->desired == run && !has_instance(*it);
      };
      if (exists && std::ranges::any_of(group, awaits_launch)) return;
      return state_.direct(step.instance, unload, "the work has ended");
    }
    case policy::Step::Kind::restart:
      for (const Placement* placement : group) {
        // One that has ended holds no capacity, so it is stopped, and then goes through the scheduler again.
        if (placement->replica == step.replica && placement->desired == run)
          state_.direct(placement->decision, placement->ended() ? stop : run, "the service is being restarted");
      }
      return;
    case policy::Step::Kind::note_data:
    case policy::Step::Kind::note_restart: state_.must_sync(); break;
    case policy::Step::Kind::halt:
      // The node knows more of the cause than the planner was shown.
      for (const Placement* tried : group) {
        const auto& report = tried->report;
        if (tried->replica != step.replica || tried->revision != record.current.revision || !report || !report->row)
          continue;
        if (report->exit || !report->row->reason.empty())
          step.text = report->exit ? policy::describe_exit(*report->exit) : report->row->reason;
      }
      state_.audit("service.halted", record, step.text);
      break;
    case policy::Step::Kind::complete: break;
    default: return;  // It is the node that proves an instance.
  }
  state_.services.edit(record.key()) = policy::record_after(service, step);
}

bool ServiceReconciler::fill_request(const Placement& placement, rpc::PlaceRequest& request) {
  const ServiceRecord* record = state_.services.find(placement.key());
  const Version* version = record != nullptr ? version_in(*record, placement.revision) : nullptr;
  if (version == nullptr) return false;
  request.assignment.version.spec = version->spec;
  request.assignment.version.own_volumes = version->own_volumes;
  request.assignment.policy = *policy_for(placement);
  request.assignment.volume_tag = record->volume_tag(placement.replica);
  request.assignment.replaces = placement.replaces;
  request.features = node_features(version->spec);
  return true;
}

std::optional<ServicePolicy> ServiceReconciler::policy_for(const Placement& placement) {
  const ServiceRecord* record = state_.services.find(placement.key());
  if (record == nullptr) return std::nullopt;
  ServicePolicy policy = record->policy;
  const Version* version = version_in(*record, placement.revision);
  if (version != nullptr && version->ports) policy.ports = ports_kept_by(*version, *record, state_);
  const auto& info = state_.nodes.at(placement.node).info;
  if (!info || !info->network || !info->network->port_ranges) policy.ports = one_by_one(policy.ports);
  return policy;
}

void ServiceReconciler::came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) {
  if (refusal) parts_.blockers.note_refusal(placement, *refusal);
}

}  // namespace berth::controller
