// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/replica_scheduler.hpp"

#include "core/controller/scheduling.hpp"
#include "core/policy/services/apply.hpp"

namespace berth::controller {
namespace {

/// The volumes of every service that a chain of shared volumes ties to these, and any node that one is pinned to.
std::pair<Strings, std::string> companions_of(const ClusterState& state, Strings volumes) {
  std::string pin;
  for (size_t index = 0; index < volumes.size(); ++index) {
    for (const auto& [key, other] : state.services.all()) {
      const Strings theirs = other.removing ? Strings{} : named_volumes(other.project, other.current.spec);
      if (!contains(theirs, volumes[index])) continue;
      if (pin.empty()) pin = other.policy.constraints.node;
      std::ranges::copy_if(theirs, std::back_inserter(volumes),
                           [&volumes](const std::string& it) { return !contains(volumes, it); });
    }
  }
  return {volumes, pin};
}

/// Whether it shares namespaces or volumes with another service, either way.
bool is_tied(const ClusterState& state, const ServiceRecord& record, const Version& version) {
  const auto& services = state.services.all();
  const std::string prefix = record.project + '/';
  for (auto other = services.lower_bound(prefix); other != services.end() && other->first.starts_with(prefix);
       ++other) {
    if (contains(lenders_of(other->second.current.spec), record.name)) return true;
  }
  return !lenders_of(version.spec).empty();
}

/// Where the first replicas are of the services that it borrows from.
Strings nodes_of_lenders(const ClusterState& state, const ServiceRecord& record, const Version& version) {
  const Strings lenders = lenders_of(version.spec);
  std::set<std::string> nodes;
  for (const auto& [decision, placement] : state.placements.all()) {
    const bool lends = !placement.is_job() && placement.project == record.project && contains(lenders, placement.name);
    if (lends && placement.replica == 1 && placement.desired != DesiredState::unload) nodes.insert(placement.node);
  }
  return {nodes.begin(), nodes.end()};
}

}  // namespace

Placement ReplicaScheduler::placement_for(const ServiceRecord& record, const Version& version, int replica) const {
  Placement placement{{}, {}, service_kind, record.project, record.name, replica};
  placement.revision = version.revision;
  placement.image = version.image;
  placement.resources = resources_of(version.spec);
  placement.volumes = named_volumes(record.project, version.spec);
  if (version.own_volumes) placement.volumes.push_back(cat(record.key(), '@', replica, '@'));
  const auto kind = state_.env.kinds.find(service_kind);
  placement.movable = kind != state_.env.kinds.end() && kind->second.moves && record.policy.migratable &&
                      record.policy.constraints.node.empty() && placement.volumes.empty() && !has_bind(version.spec) &&
                      !is_tied(state_, record, version);
  return placement;
}

Result<policy::ScheduleRequest> ReplicaScheduler::request_for(const ServiceRecord& record, const Version& version,
                                                              int replica) const {
  policy::ScheduleRequest request = basic_request(state_, service_kind, record.project, version.spec,
                                                  record.policy.constraints, version.image.digest, version.platform);
  request.name = record.name;
  request.requirements.features = backend_features(version.spec);
  if (request.requirements.backend.empty() && !request.requirements.isolation)
    request.requirements.isolation = Isolation::container;
  if (!version.backend.empty()) request.requirements.backend = version.backend;
  request.resources = resources_of(version.spec);
  request.ports = version.ports.value_or(record.policy.ports);
  request.max_per_node = record.policy.max_per_node;
  const Strings shared = named_volumes(record.project, version.spec);
  const auto [tied, pin] = companions_of(state_, shared);
  if (request.constraints.node.empty() && !request.has_bind) request.constraints.node = pin;
  request.together = !shared.empty();
  request.homes = BERTH_TRY(homes_of(state_, placement_for(record, version, replica).volumes, request.constraints));
  if (request.homes.empty()) request.homes = holders_of(state_, tied);
  const Strings lending = lenders_of(version.spec).empty() ? Strings{} : nodes_of_lenders(state_, record, version);
  if (lending.size() > 1)
    return invalid("the services that it shares with are on several nodes, ", join(lending), "; pin them to one");
  if (lending.size() == 1 && request.constraints.node.empty()) request.constraints.node = lending.front();
  return request;
}

Result<> ReplicaScheduler::check_room_for_update(const ServiceRecord& record, const PlacementGroup& group) const {
  if (!record.previous || !record.halted.empty()) return {};
  const Placement* next = nullptr;
  std::set<int> filled(record.stopped.begin(), record.stopped.end());
  for (const Placement* placement : group) {
    if (placement->replica > record.policy.replicas || rescheduler_.is_leaving(record, *placement)) continue;
    if (placement->desired != DesiredState::run) continue;
    filled.insert(placement->replica);
    const bool outdated = placement->revision != record.current.revision && !placement->ended();
    if (outdated && (next == nullptr || placement->replica < next->replica)) next = placement;
  }
  // A replica that is missing must not wait for this one.
  if (next == nullptr || std::ssize(filled) < record.policy.replicas) return {};
  if (check_room(resources_of(record.current.spec), next->resources)) return {};
  auto request = request_for(record, record.current, next->replica);
  if (!request) return {};
  request->replicas = {next->node};
  if (!next->movable && request->constraints.node.empty() && request->homes.empty())
    request->constraints.node = next->node;
  request->ports.clear();  // Two services that swap their ports must both stop.
  const policy::Decision trial = choose_nodes(state_, nodes_, *request, record.current.spec.image, {}, next);
  return trial.crowded && trial.refusal ? *trial.refusal : Result<>();
}

// Replicas that may go anywhere share one request. One that is tied to a node needs its own.
void ReplicaScheduler::launch(const ServiceRecord& record, const PlacementGroup& group,
                              std::span<const policy::Step> steps) {
  std::map<int, PlacementGroup> slots;
  for (size_t index = 0; !steps.empty() && index < group.size(); ++index)
    slots[group[index]->replica].push_back(group[index]);
  while (!steps.empty()) {
    const policy::Step& first = steps.front();
    const Version& version = *version_in(record, first.text);
    const bool movable = placement_for(record, version, first.replica).movable;
    size_t count = 1;
    const auto is_alike = [&first](const policy::Step& it) {
      return it.text == first.text && it.instance.empty() == first.instance.empty();
    };
    while (movable && count < steps.size() && is_alike(steps[count])) ++count;
    auto request = request_for(record, version, first.replica);
    if (request) request->returning = !first.instance.empty();
    for (size_t index = 0; request && index < count; ++index) {
      const PlacementGroup& slot = slots[steps[index].replica];
      const NodeRecord* before = slot.empty() ? nullptr : state_.nodes.find(slot.back()->node);
      request->replicas.push_back(before != nullptr ? before->id : "");
      const bool stays =
          !movable && before != nullptr && before->info && !rules_out(request->constraints, *before->info);
      if (stays && request->constraints.node.empty() && request->homes.empty() && !request->has_bind)
        request->constraints.node = before->id;
    }
    const policy::Decision decision =
        request ? choose_nodes(state_, nodes_, *request, version.spec.image, blockers_.recent_refusals(record.key()))
                : policy::Decision{.refusal = request.error()};
    for (size_t index = 0; index < decision.choices.size(); ++index)
      place(record, slots[steps[index].replica], steps[index], decision.choices[index]);
    if (decision.refusal) cannot_place(record, first.text, decision);
    steps = steps.subspan(count);
  }
}

void ReplicaScheduler::place(const ServiceRecord& record, const PlacementGroup& slot, const policy::Step& step,
                             const policy::Choice& choice) {
  if (version_in(record, step.text)->backend.empty()) {
    ServiceRecord& pinned = state_.services.edit(record.key());
    (pinned.current.revision == step.text ? pinned.current : *pinned.previous).backend = choice.backend;
  }
  Placement placement = placement_for(record, *version_in(record, step.text), step.replica);
  placement.node = choice.node;
  placement.backend = choice.backend;
  std::string reason;
  bool revived = false;
  for (const Placement* old : slot) {
    if (old->desired == DesiredState::unload) continue;
    placement.replaces = true;
    if (old->decision == step.instance && old->node == choice.node) {
      revived = true;
      state_.direct(old->decision, DesiredState::run, "the replica had stopped");
    } else if (old->decision == step.instance) {
      state_.direct(old->decision, DesiredState::unload, "the replica starts on another node");
    } else if (rescheduler_.is_leaving(record, *old) && nodes_.is_lost(old->node)) {
      // In the very commit of the newer decision, so that it is the one to survive.
      placement.reschedules = rescheduler_.recent_reschedules(*old) + 1;
      reason = cat("node ", old->node, " is lost");
      state_.direct(old->decision, DesiredState::unload, "the replica is placed again, and this copy is surplus");
    } else if (rescheduler_.is_leaving(record, *old)) {
      reason = cat("node ", old->node, " is drained");
    } else if (old->ended() && old->desired == DesiredState::run) {
      state_.direct(old->decision, DesiredState::stop, "the replica is replaced");
    }
  }
  if (!revived) dispatch_.decide(std::move(placement), reason);
}

void ReplicaScheduler::cannot_place(const ServiceRecord& record, const std::string& revision,
                                    const policy::Decision& decision) {
  Blockers::OfService& blockers = blockers_.of(record.key());
  const bool updating = blockers.updating && record.halted.empty() && revision == record.current.revision;
  bool hopeless = decision.refusal->status != Status::unavailable;
  for (const auto& [node, refusal] : blockers.refusals) {
    hopeless = hopeless || (refusal.until_ms > state_.steady_ms() && !may_pass(refusal.error));
  }
  // The planner then stops a replica before it starts its replacement.
  if (updating && decision.crowded && !std::exchange(blockers.crowded, true)) state_.wake();
  const auto making_way = [](const auto& entry) {
    return entry.second.desired != DesiredState::run && !entry.second.ended();
  };
  const auto& placements = state_.placements.all();
  const bool full = decision.crowded && !updating && std::ranges::none_of(placements, making_way);
  blockers_.note_obstacle(record,
                          fail(hopeless || full ? Status::conflict : Status::unavailable, decision.refusal->message));
  if (!hopeless || !updating || !record.previous) return;
  state_.services.edit(record.key()).halted = decision.refusal->message;
  state_.audit("service.halted", record, record.halted);
}

bool ReplicaScheduler::adopt(const ServiceRecord& record, const PlacementGroup& group) {
  for (const std::string& node : Strings(record.adopt_from)) {
    const NodeRecord* holder = state_.nodes.find(node);
    const LocalService* own = holder != nullptr ? own_service(*holder, record) : nullptr;
    if (own == nullptr || own->replicas == 0 || record.removing) {
      std::erase(state_.services.edit(record.key()).adopt_from, node);
      state_.must_sync();
      continue;
    }
    const StringMap refusals = blockers_.recent_refusals(record.key());
    const std::string why = refusals.contains(node) ? refusals.at(node) : nodes_.silence_of(node);
    blockers_.note_obstacle(record, fail(Status::unavailable, "the service is being adopted from node ", node,
                                         why.empty() ? "" : ": ", why));
    const auto there = [&node](const Placement* it) { return it->node == node; };
    if (!why.empty() || std::ranges::any_of(group, there)) continue;
    const bool same =
        own->fingerprint == policy::fingerprint_of(record.current) && own->backend == record.current.backend;
    std::vector<Placement> placements;
    for (int replica = 1; replica <= own->replicas; ++replica) {
      Placement& placement = placements.emplace_back(placement_for(record, record.current, replica));
      placement.node = node;
      placement.backend = own->backend;
      placement.resources = own->resources;
      placement.movable = placement.movable && !own->has_volumes;
      if (contains(own->stopped, replica)) placement.desired = DesiredState::stop;
      if (!same) std::tie(placement.revision, placement.image.digest) = std::pair(own->fingerprint, own->digest);
    }
    dispatch_.decide_adoption(std::move(placements), own->fingerprint);
  }
  return !record.adopt_from.empty();
}

}  // namespace berth::controller
