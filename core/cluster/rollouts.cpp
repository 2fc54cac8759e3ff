// Rollouts: from the planner's steps to decisions.
#include "core/cluster/rollouts.hpp"

#include "core/log/log.hpp"
#include "core/model/back_off.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// After a refusal that is no outage. Each try is chained, and an `apply` or a `start` brings one at once.
constexpr BackOff hopeless_back_off{500, 3'600'000};
constexpr int64_t first_answer_ms = 1000;
constexpr size_t most_chained_obstacles = 32;

bool has_instance(const Placement& placement) {
  return placement.report && placement.report->row && !placement.report->row->instance.empty();
}

Replica replica_from(const Placement& placement) {
  Replica replica;
  replica.instance = placement.decision;
  replica.replica = placement.replica;
  replica.sequence = placement.sequence;
  replica.revision = placement.revision;
  replica.backend = placement.backend;
  replica.has_volumes = !placement.volumes.empty();
  replica.exclusive = !placement.movable;
  replica.dismissed = placement.want != Want::run;
  if (!placement.report || !placement.report->row) return replica;
  const AssignmentReport& report = *placement.report;
  replica.proven = report.proven;
  replica.unconfirmed = report.unconfirmed;
  replica.hooks_due = report.hooks_due;
  replica.proven_ms = report.resting ? 1 : 0;  // The planner's clock stands at zero here.
  if (placement.ended()) replica.exit = report.exit.value_or(ExitRecord{.started = false});
  if (report.round < placement.round) return replica;
  if (report.row->state == ReplicaState::running) replica.life = Replica::Life::running;
  replica.started_ms = report.serving ? 1 : 0;
  // The node restarts what fails, so the planner would never see it end.
  const bool has_failed = (report.exit && report.exit->code) || report.rollout == Rollout::failed;
  replica.health = has_failed && !report.proven && !report.over ? Health::unhealthy : report.row->health;
  return replica;
}

}  // namespace

const LocalService* own_service(const Target& target, const ServiceRecord& record) {
  for (size_t index = 0; target.facts && index < target.facts->services.size(); ++index) {
    const LocalService& own = target.facts->services[index];
    if (own.project == record.project && own.name == record.name) return &own;
  }
  return nullptr;
}

Rollouts::Groups Rollouts::groups() const {
  Groups all;
  for (const auto& [key, record] : state_.services.all()) all[key];
  for (const auto& [decision, placement] : state_.placements.all()) {
    if (!placement.is_job()) all[placement.key()].push_back(&placement);
  }
  for (auto& [key, group] : all)
    std::sort(group.begin(), group.end(), [](const auto* a, const auto* b) { return a->sequence < b->sequence; });
  return all;
}

Service Rollouts::view_of(const ServiceRecord& record, const Group& group) const {
  Service view{record};
  for (const Placement* placement : group) {
    if (!is_leaving(record, *placement)) view.replicas.push_back(replica_from(*placement));
  }
  return view;
}

Surroundings Rollouts::surroundings_of(const ServiceRecord& record, const Groups& all) const {
  Surroundings around;
  around.room_for_one_more = !hindrances_.contains(record.key()) || !hindrances_.at(record.key()).crowded;
  if (const auto room = check_room_for_update(record, all.at(record.key())); !room)
    around.blocked_by = room.error().message;
  for (const auto& [name, dependency] : record.policy.depends_on) {
    const ServiceRecord* needed = state_.services.find(cat(record.project, '/', name));
    if (needed == nullptr) continue;
    if (auto waiting = unmet(dependency, *needed, view_of(*needed, all.at(needed->key())).replicas))
      around.blocked_by = *std::move(waiting);
  }
  const Group& group = all.at(record.key());
  const auto is_outdated = [&record](const Placement* it) { return it->revision != record.current.revision; };
  if (!record.removing && std::none_of(group.begin(), group.end(), is_outdated)) return around;
  for (const auto& [key, other] : state_.services.all()) {
    if (other.project != record.project) continue;
    around.note_neighbour(record, other);
    if (!other.removing || !other.policy.depends_on.contains(record.name)) continue;
    for (const Placement* placement : all.at(key))
      around.dependents_live |= !placement->ended() && targets_.contact(placement->node).answering;
  }
  return around;
}

void Rollouts::reconcile() {
  const Groups all = groups();
  for (const auto& [key, group] : all) {
    if (const ServiceRecord* record = state_.services.find(key)) reconcile(*record, all);
  }
  std::erase_if(hindrances_, [this](const auto& entry) { return state_.services.find(entry.first) == nullptr; });
}

void Rollouts::reconcile(const ServiceRecord& record, const Groups& all) {
  const std::string key = record.key();
  const Group& group = all.at(key);
  hindrances_[key].obstacle.reset();
  if (adopt(record, group)) return;
  bool updating = record.previous.has_value();
  for (const Placement* placement : group) {
    learn_volume_tag(record, *placement);
    // An adopted replica's version is not on record.
    updating = updating || (placement->revision != record.current.revision && !placement->ended());
    // The planner would wait for it to end, which on a silent node nobody sees.
    if (placement->want == Want::stop && (record.removing || placement->replica > record.policy.replicas))
      state_.direct(placement->decision, Want::unload, "its replica is removed");
  }
  hindrances_[key].updating = updating;
  Service view = view_of(record, group);
  view.record.policy.restart = {};
  const Surroundings around = surroundings_of(record, all);
  hindrances_[key].blocked_by = around.blocked_by;
  std::vector<Step> launches;
  bool erased = false;
  for (Step& step : plan(view.record, view.replicas, around).steps) {
    erased = erased || step.kind == Step::Kind::erase;
    step.kind == Step::Kind::launch ? launches.push_back(std::move(step)) : take(record, group, step);
  }
  if (!updating) hindrances_[key].crowded = false;
  // Just after a start, they would all go to whichever node had answered first.
  const auto is_about_to_answer = [this](const auto& entry) {
    const Contact& contact = targets_.contact(entry.first);
    return !contact.tried && state_.steady_ms() - contact.heard_ms < first_answer_ms;
  };
  const auto& targets = state_.targets.all();
  if (launches.empty() || std::none_of(targets.begin(), targets.end(), is_about_to_answer))
    launch(record, group, launches);
  see_off(record, group);
  // What is leaving a node that answers is waited for. A lost node's goes when that returns.
  const auto at_hand = [this](const Placement* it) { return targets_.contact(it->node).answering; };
  if (!erased || std::any_of(group.begin(), group.end(), at_hand)) return;
  state_.chain({.event = "service.removed", .project = record.project, .subject = record.name});
  state_.services.erase(key);
}

void Rollouts::learn_volume_tag(const ServiceRecord& record, const Placement& placement) {
  const int number = placement.replica;
  if (placement.want != Want::run || placement.volumes.empty() || !has_instance(placement) ||
      placement.report->volume_tag == record.volume_tag(number))
    return;
  std::map<int, std::string> tags{{number, placement.report->volume_tag}, {number + 1, record.volume_tag(number + 1)}};
  for (const VolumeTag& known : record.volume_tags) tags.emplace(known.from, known.tag);
  auto& stored = state_.services.edit(record.key()).volume_tags;
  stored.clear();
  for (const auto& [from, tag] : tags) stored.push_back({from, tag});
}

void Rollouts::take(const ServiceRecord& record, const Group& group, const Step& step) {
  const bool exists = !record.removing && step.replica <= record.policy.replicas;
  switch (step.kind) {
    case Step::Kind::stop:
      return state_.direct(step.instance, exists ? Want::stop : Want::unload,
                           exists ? "it is replaced" : "its replica is removed");
    case Step::Kind::forget: {
      // Its successor takes its logs over only when it is launched.
      const auto awaits_launch = [&step](const Placement* it) {
        return it->replica == step.replica && it->want == Want::run && !has_instance(*it);
      };
      if (exists && std::any_of(group.begin(), group.end(), awaits_launch)) return;
      return state_.direct(step.instance, Want::unload, "it has ended");
    }
    case Step::Kind::restart:
      for (const Placement* placement : group) {
        if (placement->want == Want::run && !placement->ended())
          state_.direct(placement->decision, Want::run, "a service that it depends on was updated");
      }
      state_.services.edit(record.key()).restart_owed = false;
      return state_.must_last();
    case Step::Kind::halt: {
      std::string reason = step.text;
      for (const auto& [decision, placement] : state_.placements.all()) {
        const bool tried = placement.key() == record.key() && placement.replica == step.replica &&
                           placement.revision == record.current.revision && placement.report && placement.report->row;
        if (tried && !placement.report->row->reason.empty()) reason = cut(placement.report->row->reason, ';').first;
      }
      state_.services.edit(record.key()).halted = reason.empty() ? "it could not be started" : reason;
      return state_.chain(
          {.event = "service.halted", .project = record.project, .subject = record.name, .detail = reason});
    }
    case Step::Kind::settle: {
      ServiceRecord& settled = state_.services.edit(record.key());
      settled.previous.reset();
      settled.halted.clear();
      return;
    }
    default: return;  // It is the node that proves an instance.
  }
}

void Rollouts::hinder(const ServiceRecord& record, const Error& obstacle) {
  Hindrances& hindrances = hindrances_[record.key()];
  hindrances.obstacle = obstacle;
  if (obstacle.status == Status::unavailable || hindrances.chained.contains(obstacle.message) ||
      hindrances.chained.size() >= most_chained_obstacles)
    return;
  state_.chain({.event = "refused", .project = record.project, .subject = record.name, .detail = obstacle.message});
  state_.then([&chained = hindrances.chained, text = obstacle.message] { chained.insert(text); });
}

// Returns whether the service must wait, since a node still runs it as its own.
bool Rollouts::adopt(const ServiceRecord& record, const Group& group) {
  for (const std::string& node : Strings(record.adopt_from)) {
    const Target* target = state_.targets.find(node);
    const LocalService* own = target != nullptr ? own_service(*target, record) : nullptr;
    if (own == nullptr || own->replicas == 0 || record.removing) {
      std::erase(state_.services.edit(record.key()).adopt_from, node);
      state_.must_last();
      continue;
    }
    const StringMap refusals = refusals_of(record.key());
    const std::string why = refusals.contains(node) ? refusals.at(node) : targets_.silence_of(node);
    hinder(record, fail(Status::unavailable, "it is being adopted from node ", node, why.empty() ? "" : ": ", why));
    const auto there = [&node](const Placement* it) { return it->node == node; };
    if (!why.empty() || std::any_of(group.begin(), group.end(), there)) continue;
    const bool same = own->fingerprint == fingerprint_of(record.current) && own->backend == record.current.backend;
    std::vector<Placement> placements;
    for (int replica = 1; replica <= own->replicas; ++replica) {
      Placement& placement = placements.emplace_back(placement_for(record, record.current, replica));
      placement.node = node;
      placement.backend = own->backend;
      placement.demand = own->demand;
      placement.movable = placement.movable && !own->has_volumes;
      if (contains(own->stopped, replica)) placement.want = Want::stop;
      if (!same) std::tie(placement.revision, placement.image.digest) = std::pair(own->fingerprint, own->digest);
    }
    dispatch_.decide_adoption(std::move(placements), own->fingerprint);
  }
  return !record.adopt_from.empty();
}

bool Rollouts::fill_request(const Placement& placement, PlaceRequest& request) {
  const ServiceRecord* record = state_.services.find(placement.key());
  const Version* version = record != nullptr ? version_in(*record, placement.revision) : nullptr;
  if (version == nullptr) return false;
  request.assignment.version.spec = version->spec;
  request.assignment.version.own_volumes = version->own_volumes;
  request.assignment.policy = record->policy;
  request.assignment.volume_tag = record->volume_tag(placement.replica);
  request.assignment.replaces = placement.replaces;
  request.features = node_features(version->spec);
  return true;
}

std::optional<ServicePolicy> Rollouts::policy_for(const Placement& placement) {
  const ServiceRecord* record = state_.services.find(placement.key());
  return record != nullptr ? std::optional(record->policy) : std::nullopt;
}

void Rollouts::came_to_nothing(const Placement& placement, const std::optional<Error>& refusal) {
  if (!refusal) return;
  Refusal& last = hindrances_[placement.key()].refusals[placement.node];
  if (last.until_ms > state_.steady_ms()) return;  // Another replica has had the same answer.
  if (last.error.message != refusal->message)
    log::warning("node ", placement.node, " did not take service ", placement.key(), ": ", refusal->message);
  const int64_t pause = (may_pass(*refusal) ? outage_back_off : hopeless_back_off).ms_after(last.count);
  last = {*refusal, last.count + 1, state_.steady_ms() + pause};
}

}  // namespace berth
