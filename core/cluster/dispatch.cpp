#include "core/cluster/dispatch.hpp"

#include "core/log/log.hpp"
#include "core/model/error_codes.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

constexpr int max_calls_per_node = 16;
/// Each parcel that is in flight needs a connection, and so perhaps a handshake.
constexpr size_t max_parcel_placements = 256;
constexpr size_t max_parcel_bytes = 1 << 20;
constexpr int64_t retry_ms = 250;
/// A fetch that is getting anywhere takes as long as it needs. This is how long it may stall, as when the node syncs.
constexpr int64_t fetch_patience_ms = 120'000;
/// Each fetch opens a connection, and a thousand handshakes at once would outlast a node's patience with a stranger.
constexpr ptrdiff_t max_young_fetches = 32;
/// An older one counts no longer, so that slow nodes hold up no others.
constexpr int64_t young_fetch_ms = 5000;

using Reach = Answer::Reach;

std::string parcel_key(const Placement& it) { return cat(it.node, ' ', it.key(), ' ', it.revision); }

/// What the answer to a `place.many` says of one decision.
Answer answer_for(const std::string& decision, const Answer& whole) {
  if (!whole.body) return whole;
  const auto outcome = from_json<PlaceOutcome>((*whole.body)["outcomes"][decision]);
  if (outcome && outcome->settlement) return {Reach::answered, to_json(*outcome->settlement)};
  if (!outcome || outcome->code.empty()) return {Reach::unanswered, invalid("its answer leaves this decision out")};
  return {Reach::answered, fail(status_of_code(outcome->code), printable(outcome->error))};
}

}  // namespace

void Dispatch::set_owners(PlacementOwner& services, PlacementOwner& jobs) {
  services_ = &services;
  jobs_ = &jobs;
}

Placement& Dispatch::record(Placement placement) {
  placement.decision = state_.env.new_id();
  placement.sequence = state_.head().index + 1;
  placement.decided_ms = state_.env.clock.wall_ms();
  return state_.placements.edit(placement.decision) = placement;
}

const Placement& Dispatch::decide(Placement placement, const std::string& detail) {
  const Placement& stored = record(std::move(placement));
  state_.chain("place", stored,
               cat(stored.image.digest, " on backend ", stored.backend, detail.empty() ? "" : ": ", detail));
  state_.then([this, decision = stored.decision] { motions_[decision].unsent = true; });
  return stored;
}

void Dispatch::decide_adoption(std::vector<Placement> placements, const std::string& fingerprint) {
  AdoptRequest request{.fingerprint = fingerprint};
  Strings decisions;
  for (Placement& placement : placements) {
    const Placement& stored = record(std::move(placement));
    state_.chain("adopt", stored, "the node ran it as its own");
    decisions.push_back(stored.decision);
    // A generation behind, so that the controller's own policy follows.
    request.assignments.emplace_back(assignment_for(stored)).generation = stored.generation - 1;
  }
  state_.then([this, decisions, request] {
    send(decisions, {methods::adopt, decisions.front(), to_json(request)},
         [this](const Placement& placement, const Answer& answer) -> Result<> {
           if (answer.refused())
             give_up(placement.decision, "refused", answer.body.error().message, answer.body.error());
           if (answer.body) state_.placements.edit(placement.decision).settled = true;
           return {};
         });
  });
}

Assignment Dispatch::assignment_for(const Placement& placement) const {
  return {{static_cast<const Directive&>(placement)},
          placement.decision,
          placement.workload_kind,
          placement.project,
          placement.name,
          placement.replica,
          placement.sequence,
          state_.targets.at(placement.node).tier,
          {.revision = placement.revision, .image = placement.image, .backend = placement.backend}};
}

void Dispatch::give_up(const std::string& decision, const std::string& event, const std::string& detail,
                       const std::optional<Error>& refusal) {
  const Placement placement = state_.placements.at(decision);
  state_.placements.erase(decision);
  state_.chain(event, placement, detail);
  owner_of(placement).came_to_nothing(placement, refusal);
}

std::string Dispatch::objection(const std::string& decision) const {
  return motions_.contains(decision) ? motions_.at(decision).objection : "";
}

// An inventory may be older than a placement, so absence from one proves nothing unless it was in an earlier one.
std::vector<AssignmentReport> Dispatch::take_inventory(const std::string& node,
                                                       std::vector<AssignmentReport> inventory) {
  std::vector<AssignmentReport> strangers;
  std::set<std::string> present;
  for (AssignmentReport& report : inventory) {
    const Placement* placement = state_.placements.find(report.decision);
    if (placement == nullptr || placement->node != node) {
      strangers.push_back(std::move(report));
      continue;
    }
    present.insert(report.decision);
    Motion& motion = motions_[report.decision];
    motion.listed = true;
    motion.missing = false;
    motion.acknowledged = std::max(motion.acknowledged, report.generation);
    if (placement->report && to_json(*placement->report).text() == to_json(report).text()) continue;
    const bool news = report.row && (!placement->report || !placement->report->row ||
                                     placement->report->row->state != report.row->state);
    if (news) {
      state_.then([this, row = *report.row] {
        state_.env.events.emit(
            cat("replica.", name_of(row.state)), row.project,
            Json::object(
                {{"name", row.name}, {"replica", row.replica}, {"instance", row.instance}, {"node", row.node}}));
      });
    }
    Placement& mirrored = state_.placements.edit(report.decision);
    // After a restore the node may be ahead, and would ignore all that it is told.
    if (report.generation > mirrored.generation) mirrored.generation = report.generation + 1;
    mirrored.round = std::max(mirrored.round, report.round);
    mirrored.report = std::move(report);
  }
  Strings gone;
  for (const auto& [decision, placement] : state_.placements.all()) {
    if (placement.node != node || !placement.settled || present.contains(decision)) continue;
    Motion& motion = motions_[decision];
    // The inventory may have crossed the placement, and then the next one will list it.
    if (!motion.listed && !motion.missing && placement.want == Want::run)
      motion.overdue_ms = state_.steady_ms() + retry_ms;
    motion.missing = true;
    if (motion.listed && placement.want == Want::unload) gone.push_back(decision);
  }
  for (const std::string& decision : gone) state_.placements.erase(decision);
  if (strangers.size() > targets_.contact(node).strangers.size()) {
    log::warning("node ", node, " runs ", strangers.size(),
                 " instances for decisions that are not on record here; they are left alone");
  }
  std::erase_if(fetched_, [&node](const auto& entry) { return entry.first == node; });
  return strangers;
}

void Dispatch::pump() {
  std::erase_if(motions_, [this](const auto& entry) { return state_.placements.find(entry.first) == nullptr; });
  backlog_.clear();
  Strings abandoned;
  for (const auto& [decision, placement] : state_.placements.all()) advance(placement, abandoned);
  send_parcels();
  if (abandoned.empty()) return;
  (void)state_.transact([&] {
    for (const std::string& decision : abandoned) give_up(decision, "forgotten", "it was never sent");
    return Result<>();
  });
}

Dispatch::Errand Dispatch::errand_for(const Placement& placement, const Motion& motion) const {
  if (motion.not_before_ms > state_.steady_ms()) return Errand::none;
  if (motion.unsent) return Errand::place;
  if (!placement.settled || (motion.missing && motion.overdue_ms <= state_.steady_ms())) return Errand::settle;
  return motion.acknowledged < placement.generation ? Errand::direct : Errand::none;
}

void Dispatch::advance(const Placement& placement, Strings& abandoned) {
  Motion& motion = motions_[placement.decision];
  if (motion.busy) return;
  const bool answering = targets_.contact(placement.node).answering;
  const bool unwired = motion.unsent && !targets_.network_problem(state_.targets.at(placement.node)).empty();
  if (motion.unsent && (!answering || unwired || placement.want != Want::run))
    return abandoned.push_back(placement.decision);
  const Errand errand = answering ? errand_for(placement, motion) : Errand::none;
  if (errand == Errand::none) return;
  const bool joins_a_parcel = motion.unsent && parcels_.contains(parcel_key(placement));
  if (!joins_a_parcel && calls_[placement.node] >= max_calls_per_node)
    return backlog_[placement.node].push_back(placement.decision);
  if (errand == Errand::place) {
    if (!has_image(placement) || !mesh_.has_announced(placement)) return;
    PlaceRequest request{.assignment = assignment_for(placement),
                         .signatures = state_.env.trust.signatures(placement.image.digest)};
    if (!owner_of(placement).fill_request(placement, request)) return abandoned.push_back(placement.decision);
    motion.unsent = false;
    motion.acknowledged = placement.generation;
    add_to_parcel(placement, std::move(request));
  } else if (errand == Errand::settle) {
    send({placement.decision}, {methods::settle, placement.decision, Json::object()},
         std::bind_front(&Dispatch::take_settlement, this));
  } else {
    send_directive(placement);
  }
}

// Replicas of one version go to a node together. Not those with ports, each of which the node commits by itself.
void Dispatch::add_to_parcel(const Placement& placement, PlaceRequest request) {
  const std::string key = parcel_key(placement);
  Parcel& parcel = parcels_[key];
  if (parcel.requests.empty()) {
    ++calls_[parcel.node = placement.node];
    const bool alone = placement.is_job() || !request.assignment.policy.ports.empty();
    parcel.room = alone ? 1 : std::min(max_parcel_bytes / to_json(request).text().size(), max_parcel_placements);
  }
  parcel.requests.push_back(std::move(request));
  if (parcel.requests.size() >= parcel.room) send_parcel(std::move(parcels_.extract(key).mapped()));
}

void Dispatch::send_parcels() {
  for (auto& [key, parcel] : std::exchange(parcels_, {})) send_parcel(std::move(parcel));
}

void Dispatch::send_parcel(Parcel parcel) {
  --calls_[parcel.node];  // It was only held for this.
  Strings decisions;
  for (const PlaceRequest& request : parcel.requests) decisions.push_back(request.assignment.decision);
  if (decisions.size() == 1) {
    return send(decisions, {methods::place, decisions.front(), to_json(parcel.requests.front())},
                std::bind_front(&Dispatch::take_placed, this));
  }
  send(decisions, {methods::place_many, decisions.front(), to_json(PlaceManyRequest{std::move(parcel.requests)})},
       [this](const Placement& placement, const Answer& whole) {
         return take_placed(placement, answer_for(placement.decision, whole));
       });
}

bool Dispatch::has_image(const Placement& placement) {
  const Target& target = state_.targets.at(placement.node);
  const std::pair key(placement.node, placement.image.digest);
  if (fetched_.contains(key) || (target.facts && contains(target.facts->images, key.second))) return true;
  const int64_t now_ms = state_.steady_ms();
  const auto is_young = [now_ms](const auto& fetch) { return now_ms - fetch.second < young_fetch_ms; };
  if (fetching_.contains(key) || std::count_if(fetching_.begin(), fetching_.end(), is_young) >= max_young_fetches)
    return false;
  fetching_[key] = now_ms;
  const auto heard = [this, key](const Answer& answer) {
    fetching_.erase(key);
    state_.wake();
    if (answer.body) return (void)fetched_.insert(key);
    const Error why = answer.body.error().within("it could not fetch the image");
    (void)state_.transact([&] {
      for (const auto& [decision, motion] : motions_) {
        const Placement* waiting = state_.placements.find(decision);
        if (!motion.unsent || waiting == nullptr || std::pair(waiting->node, waiting->image.digest) != key) continue;
        give_up(decision, "refused", why.message, answer.refused() ? why : fail(Status::cancelled, why.message));
      }
      return Result<>();
    });
  };
  targets_.call(placement.node, {methods::fetch, placement.decision, to_json(placement.image)}, fetch_patience_ms,
                heard);
  return false;
}

void Dispatch::send(const Strings& decisions, NodeCall call, const Heard& heard) {
  const std::string node = state_.placements.at(decisions.front()).node;
  ++calls_[node];
  for (const std::string& decision : decisions) motions_[decision].busy = true;
  targets_.call(node, std::move(call), targets_.call_time_ms(), [this, decisions, node, heard](const Answer& answer) {
    --calls_[node];
    const auto taken = state_.transact([&]() -> Result<> {
      for (const std::string& decision : decisions) {
        if (const Placement* placement = state_.placements.find(decision)) BERTH_TRY(heard(*placement, answer));
      }
      return {};
    });
    for (const std::string& decision : decisions) {
      motions_[decision].busy = false;
      if (!taken || !answer.body) motions_[decision].not_before_ms = state_.steady_ms() + retry_ms;
    }
    take_up_backlog(node);
    state_.wake();
  });
}

// Without waiting for a pass, which looks at every placement. That also finds any that are abandoned here.
void Dispatch::take_up_backlog(const std::string& node) {
  Strings abandoned;
  auto& waiting = backlog_[node];
  for (size_t left = waiting.size(); left > 0 && (calls_[node] < max_calls_per_node || !parcels_.empty()); --left) {
    const Placement* placement = state_.placements.find(waiting.front());
    waiting.pop_front();
    if (placement != nullptr) advance(*placement, abandoned);
  }
  send_parcels();
}

Result<> Dispatch::take_placed(const Placement& placement, const Answer& answer) {
  if (answer.reach == Reach::unanswered) return {};
  if (!answer.body) {
    const Error& why = answer.body.error();
    give_up(placement.decision, answer.refused() ? "refused" : "forgotten", why.message,
            answer.refused() ? why : fail(Status::cancelled, why.message));
  } else if (BERTH_TRY(from_json<Settlement>(*answer.body)).fate == Fate::produced) {
    state_.placements.edit(placement.decision).settled = true;
  }
  return {};
}

Result<> Dispatch::take_settlement(const Placement& placement, const Answer& answer) {
  if (!answer.body) return {};
  const Fate fate = BERTH_TRY(from_json<Settlement>(*answer.body)).fate;
  Motion& motion = motions_[placement.decision];
  motion.missing = placement.want == Want::unload && !motion.listed && motion.acknowledged >= placement.generation;
  if (motion.missing || fate == Fate::in_flight) motion.not_before_ms = state_.steady_ms() + retry_ms;
  if (fate == Fate::produced && !placement.settled) {
    state_.placements.edit(placement.decision).settled = true;
    state_.chain("adopted", placement, "its answer was lost, and the node has it");
  } else if (fate == Fate::nothing && placement.settled && placement.want == Want::unload) {
    state_.placements.erase(placement.decision);
  } else if (fate == Fate::nothing) {
    give_up(placement.decision, "forgotten", placement.settled ? "the node no longer has it" : "it produced nothing");
  }
  return {};
}

void Dispatch::send_directive(const Placement& placement) {
  const DirectRequest request{{static_cast<const Directive&>(placement)},
                              state_.targets.at(placement.node).tier,
                              placement.want == Want::run ? owner_of(placement).policy_for(placement) : std::nullopt};
  send({placement.decision}, {methods::direct, placement.decision, to_json(request)},
       [this, generation = request.generation, want = request.want](const Placement& directed, const Answer& answer) {
         Motion& motion = motions_[directed.decision];
         if (answer.body) motion.acknowledged = std::max(motion.acknowledged, generation);
         const bool absent = answer.refused() && answer.body.error().status == Status::not_found;
         // One that has never been listed may come and go between two inventories.
         if (absent || (answer.body && want == Want::unload && !motion.listed)) motion.missing = true;
         const std::string objection = answer.refused() && !absent ? answer.body.error().message : "";
         if (!objection.empty() && objection != motion.objection) state_.chain("refused", directed, objection);
         if (answer.reach == Reach::answered) motion.objection = objection;
         return Result<>();
       });
}

}  // namespace berth
