// Rollouts: where new replicas go.
#include "core/cluster/rollouts.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// The volumes of every service that a chain of shared volumes ties to these, and any node that one is pinned to.
std::pair<Strings, std::string> companions_of(const ClusterState& state, Strings volumes) {
  std::string pin;
  for (size_t index = 0; index < volumes.size(); ++index) {
    for (const auto& [key, other] : state.services.all()) {
      const Strings theirs = other.removing ? Strings{} : named_volumes(other.project, other.current.spec);
      if (!contains(theirs, volumes[index])) continue;
      if (pin.empty()) pin = other.policy.siting.node;
      std::copy_if(theirs.begin(), theirs.end(), std::back_inserter(volumes),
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
    if (lends && placement.replica == 1 && placement.want != Want::unload) nodes.insert(placement.node);
  }
  return {nodes.begin(), nodes.end()};
}

}  // namespace

Placement Rollouts::placement_for(const ServiceRecord& record, const Version& version, int replica) const {
  Placement placement{{}, {}, service_kind, record.project, record.name, replica};
  placement.revision = version.revision;
  placement.image = version.image;
  placement.demand = demand_of(version.spec);
  placement.volumes = named_volumes(record.project, version.spec);
  if (version.own_volumes) placement.volumes.push_back(cat(record.key(), '@', replica, '@'));
  const auto kind = state_.env.kinds.find(service_kind);
  placement.movable = kind != state_.env.kinds.end() && kind->second.moves && record.policy.migratable &&
                      record.policy.siting.node.empty() && placement.volumes.empty() && !has_bind(version.spec) &&
                      !is_tied(state_, record, version);
  return placement;
}

Result<Order> Rollouts::order_for(const ServiceRecord& record, const Version& version, int replica) const {
  Order order =
      berth::order_for(state_, service_kind, record.project, version.spec, record.policy.siting, version.image.digest);
  order.name = record.name;
  order.wish.features = backend_features(version.spec);
  order.wish.platform = version.platform;
  if (order.wish.backend.empty() && !order.wish.isolation) order.wish.isolation = Isolation::container;
  if (!version.backend.empty()) order.wish.backend = version.backend;
  order.demand = demand_of(version.spec);
  order.ports = record.policy.ports;
  order.max_per_node = record.policy.max_per_node;
  const Strings shared = named_volumes(record.project, version.spec);
  const auto [tied, pin] = companions_of(state_, shared);
  if (order.siting.node.empty() && !order.has_bind) order.siting.node = pin;
  order.together = !shared.empty();
  order.homes = BERTH_TRY(homes_of(state_, placement_for(record, version, replica).volumes, order.siting));
  if (order.homes.empty()) order.homes = holders_of(state_, tied);
  const Strings lending = lenders_of(version.spec).empty() ? Strings{} : nodes_of_lenders(state_, record, version);
  if (lending.size() > 1)
    return invalid("the services that it shares with are on several nodes, ", join(lending), "; pin them to one");
  if (lending.size() == 1 && order.siting.node.empty()) order.siting.node = lending.front();
  return order;
}

StringMap Rollouts::refusals_of(const std::string& key) const {
  StringMap recent;
  if (!hindrances_.contains(key)) return recent;
  for (const auto& [node, refusal] : hindrances_.at(key).refusals) {
    if (refusal.until_ms > state_.steady_ms()) recent[node] = refusal.error.message;
  }
  return recent;
}

Result<> Rollouts::check_room_for_update(const ServiceRecord& record, const Group& group) const {
  if (!record.previous || !record.halted.empty()) return {};
  const Placement* next = nullptr;
  std::set<int> filled(record.stopped.begin(), record.stopped.end());
  for (const Placement* placement : group) {
    if (placement->replica > record.policy.replicas || is_leaving(record, *placement)) continue;
    if (placement->want != Want::run) continue;
    filled.insert(placement->replica);
    const bool outdated = placement->revision != record.current.revision && !placement->ended();
    if (outdated && (next == nullptr || placement->replica < next->replica)) next = placement;
  }
  // A replica that is missing must not wait for this one.
  if (next == nullptr || std::ssize(filled) < record.policy.replicas) return {};
  if (check_room(demand_of(record.current.spec), next->demand)) return {};
  auto order = order_for(record, record.current, next->replica);
  if (!order) return {};
  order->replicas = {next->node};
  if (!next->movable && order->siting.node.empty() && order->homes.empty()) order->siting.node = next->node;
  order->ports.clear();  // Two services that swap their ports must both stop.
  const Decision trial = choose_sites(state_, targets_, *order, record.current.spec.image, {}, next);
  return trial.crowded && trial.refusal ? *trial.refusal : Result<>();
}

// Replicas that may go anywhere share one order. One that is tied to a node needs its own.
void Rollouts::launch(const ServiceRecord& record, const Group& group, std::span<const Step> steps) {
  std::map<int, Group> slots;
  for (size_t index = 0; !steps.empty() && index < group.size(); ++index)
    slots[group[index]->replica].push_back(group[index]);
  while (!steps.empty()) {
    const Step& first = steps.front();
    const Version& version = *version_in(record, first.text);
    const bool movable = placement_for(record, version, first.replica).movable;
    size_t count = 1;
    const auto is_alike = [&first](const Step& it) {
      return it.text == first.text && it.instance.empty() == first.instance.empty();
    };
    while (movable && count < steps.size() && is_alike(steps[count])) ++count;
    auto order = order_for(record, version, first.replica);
    if (order) order->returning = !first.instance.empty();
    for (size_t index = 0; order && index < count; ++index) {
      const Group& slot = slots[steps[index].replica];
      const Target* before = slot.empty() ? nullptr : state_.targets.find(slot.back()->node);
      order->replicas.push_back(before != nullptr ? before->id : "");
      const bool stays = !movable && before != nullptr && before->facts && !misfit(order->siting, *before->facts);
      if (stays && order->siting.node.empty() && order->homes.empty() && !order->has_bind)
        order->siting.node = before->id;
    }
    const Decision decision =
        order ? choose_sites(state_, targets_, *order, version.spec.image, refusals_of(record.key()))
              : Decision{.refusal = order.error()};
    for (size_t index = 0; index < decision.choices.size(); ++index)
      place(record, slots[steps[index].replica], steps[index], decision.choices[index]);
    if (decision.refusal) cannot_place(record, first.text, decision);
    steps = steps.subspan(count);
  }
}

void Rollouts::place(const ServiceRecord& record, const Group& slot, const Step& step, const Choice& choice) {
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
    if (old->want == Want::unload) continue;
    placement.replaces = true;
    if (old->decision == step.instance && old->node == choice.node) {
      revived = true;
      state_.direct(old->decision, Want::run, "it had stopped");
    } else if (old->decision == step.instance) {
      state_.direct(old->decision, Want::unload, "its replica starts on another node");
    } else if (is_leaving(record, *old) && targets_.is_lost(old->node)) {
      // In the very commit of the newer decision, so that it is the one to survive.
      placement.reschedules = recent_reschedules(*old) + 1;
      reason = cat("node ", old->node, " is lost");
      state_.direct(old->decision, Want::unload, "its replica is placed again, and this copy is surplus");
    } else if (is_leaving(record, *old)) {
      reason = cat("node ", old->node, " is drained");
    } else if (old->ended() && old->want == Want::run) {
      state_.direct(old->decision, Want::stop, "it is replaced");
    }
  }
  if (!revived) dispatch_.decide(std::move(placement), reason);
}

void Rollouts::cannot_place(const ServiceRecord& record, const std::string& revision, const Decision& decision) {
  Hindrances& hindrances = hindrances_[record.key()];
  const bool updating = hindrances.updating && record.halted.empty() && revision == record.current.revision;
  bool hopeless = decision.refusal->status != Status::unavailable;
  for (const auto& [node, refusal] : hindrances.refusals) {
    hopeless = hopeless || (refusal.until_ms > state_.steady_ms() && !may_pass(refusal.error));
  }
  // The planner then stops a replica before it starts its replacement.
  if (updating && decision.crowded && !std::exchange(hindrances.crowded, true)) state_.wake();
  const auto making_way = [](const auto& entry) { return entry.second.want != Want::run && !entry.second.ended(); };
  const auto& placements = state_.placements.all();
  const bool full = decision.crowded && !updating && std::none_of(placements.begin(), placements.end(), making_way);
  hinder(record, fail(hopeless || full ? Status::conflict : Status::unavailable, decision.refusal->message));
  if (!hopeless || !updating || !record.previous) return;
  state_.services.edit(record.key()).halted = decision.refusal->message;
  state_.chain({.event = "service.halted", .project = record.project, .subject = record.name, .detail = record.halted});
}

}  // namespace berth
