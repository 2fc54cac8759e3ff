// SPDX-License-Identifier: Apache-2.0
#include "core/controller/dispatch.hpp"

#include "core/base/log.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "internal/failpoint.hpp"
#include "support/text.hpp"

namespace berth::controller {
namespace {

constexpr int max_calls_per_node = 16;
/// Each batch that is in flight needs a connection, and so perhaps a handshake.
constexpr size_t max_batch_placements = 256;
constexpr size_t max_batch_bytes = 1 << 20;
constexpr int64_t retry_ms = 250;
/// A fetch that is getting anywhere takes as long as it needs. This is how long it may stall, as when the node syncs.
constexpr int64_t fetch_timeout_ms = 120'000;
/// Each fetch opens a connection, and a thousand handshakes at once would outlast the time that a node gives an unknown
/// caller.
constexpr ptrdiff_t max_young_fetches = 32;
/// An older one counts no longer, so that slow nodes hold up no others.
constexpr int64_t young_fetch_ms = 5000;

using Reach = rpc::Answer::Reach;

std::string batch_key(const Placement& it) { return cat(it.node, ' ', it.key(), ' ', it.revision); }

/// What the answer to a `place.many` says of one decision.
rpc::Answer answer_for(const std::string& decision, const rpc::Answer& whole) {
  if (!whole.body) return whole;
  const auto outcome = from_json<rpc::PlaceOutcome>((*whole.body)["outcomes"][decision]);
  if (outcome && outcome->delivery) return {Reach::answered, to_json(*outcome->delivery)};
  if (!outcome || outcome->code.empty())
    return {Reach::unanswered, invalid("the node's answer leaves this decision out")};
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
  state_.audit("place", stored,
               cat(stored.image.digest, " on backend ", stored.backend, detail.empty() ? "" : ": ", detail));
  state_.then([this, decision = stored.decision] { deliveries_[decision].unsent = true; });
  return stored;
}

void Dispatch::decide_adoption(std::vector<Placement> placements, const std::string& fingerprint) {
  rpc::AdoptRequest request{.fingerprint = fingerprint};
  Strings decisions;
  for (Placement& placement : placements) {
    const Placement& stored = record(std::move(placement));
    state_.audit("adopt", stored, "the node ran it as its own");
    decisions.push_back(stored.decision);
    // A generation behind, so that the controller's own policy follows.
    request.assignments.emplace_back(assignment_for(stored)).generation = stored.generation - 1;
  }
  state_.then([this, decisions, request] {
    send(decisions, {rpc::methods::adopt, decisions.front(), to_json(request)},
         [this](const Placement& placement, const rpc::Answer& answer) -> Result<> {
           if (answer.refused())
             give_up(placement.decision, "refused", answer.body.error().message, answer.body.error());
           if (answer.body) state_.placements.edit(placement.decision).delivered = true;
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
          state_.nodes.at(placement.node).tier,
          {.revision = placement.revision, .image = placement.image, .backend = placement.backend}};
}

void Dispatch::give_up(const std::string& decision, const std::string& event, const std::string& detail,
                       const std::optional<Error>& refusal) {
  const Placement placement = state_.placements.at(decision);
  state_.placements.erase(decision);
  state_.audit(event, placement, detail);
  owner_of(placement).came_to_nothing(placement, refusal);
}

std::string Dispatch::objection(const std::string& decision) const {
  return deliveries_.contains(decision) ? deliveries_.at(decision).objection : "";
}

// An inventory may be older than a placement, so absence from one proves nothing unless it was in an earlier one.
std::vector<AssignmentReport> Dispatch::take_inventory(const std::string& node,
                                                       std::vector<AssignmentReport> inventory) {
  std::vector<AssignmentReport> unknown_assignments;
  std::set<std::string> present;
  for (AssignmentReport& report : inventory) {
    const Placement* placement = state_.placements.find(report.decision);
    if (placement == nullptr || placement->node != node) {
      unknown_assignments.push_back(std::move(report));
      continue;
    }
    present.insert(report.decision);
    DeliveryState& delivery = deliveries_[report.decision];
    delivery.listed = true;
    delivery.missing = false;
    delivery.acknowledged = std::max(delivery.acknowledged, report.generation);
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
    if (placement.node != node || !placement.delivered || present.contains(decision)) continue;
    DeliveryState& delivery = deliveries_[decision];
    // The inventory may have crossed the placement, and then the next one will list it.
    if (!delivery.listed && !delivery.missing && placement.desired == DesiredState::run)
      delivery.overdue_ms = state_.steady_ms() + retry_ms;
    delivery.missing = true;
    if (delivery.listed && placement.desired == DesiredState::unload) gone.push_back(decision);
  }
  for (const std::string& decision : gone) state_.placements.erase(decision);
  if (unknown_assignments.size() > nodes_.session(node).unknown_assignments.size()) {
    log::warning("node ", node, " runs ", unknown_assignments.size(),
                 " instances for decisions that are not on record here; they are left alone");
  }
  std::erase_if(fetched_, [&node](const auto& entry) { return entry.first == node; });
  return unknown_assignments;
}

void Dispatch::pump() {
  std::erase_if(deliveries_, [this](const auto& entry) { return state_.placements.find(entry.first) == nullptr; });
  backlog_.clear();
  Strings abandoned;
  for (const auto& [decision, placement] : state_.placements.all()) advance(placement, abandoned);
  send_batches();
  if (abandoned.empty()) return;
  (void)state_.change([&] {
    for (const std::string& decision : abandoned) give_up(decision, "forgotten", "the decision was never sent");
  });
}

Dispatch::PendingCall Dispatch::pending_call(const Placement& placement, const DeliveryState& delivery) const {
  if (delivery.not_before_ms > state_.steady_ms()) return PendingCall::none;
  if (delivery.unsent) return PendingCall::place;
  if (!placement.delivered || (delivery.missing && delivery.overdue_ms <= state_.steady_ms()))
    return PendingCall::ask_status;
  return delivery.acknowledged < placement.generation ? PendingCall::direct : PendingCall::none;
}

void Dispatch::advance(const Placement& placement, Strings& abandoned) {
  DeliveryState& delivery = deliveries_[placement.decision];
  if (delivery.busy) return;
  const bool answering = nodes_.session(placement.node).answering;
  const bool unwired = delivery.unsent && !nodes_.network_problem(state_.nodes.at(placement.node)).empty();
  if (delivery.unsent && (!answering || unwired || placement.desired != DesiredState::run))
    return abandoned.push_back(placement.decision);
  const PendingCall pending = answering ? pending_call(placement, delivery) : PendingCall::none;
  if (pending == PendingCall::none) return;
  const bool joins_a_batch = delivery.unsent && batches_.contains(batch_key(placement));
  if (!joins_a_batch && calls_[placement.node] >= max_calls_per_node)
    return backlog_[placement.node].push_back(placement.decision);
  if (pending == PendingCall::place) {
    if (!has_image(placement) || !mesh_.has_announced(placement)) return;
    rpc::PlaceRequest request{.assignment = assignment_for(placement),
                              .signatures = state_.env.trust.signatures(placement.image.digest)};
    if (!owner_of(placement).fill_request(placement, request)) return abandoned.push_back(placement.decision);
    delivery.unsent = false;
    delivery.acknowledged = placement.generation;
    add_to_batch(placement, std::move(request));
  } else if (pending == PendingCall::ask_status) {
    send({placement.decision}, {rpc::methods::delivery_status, placement.decision, Json::object()},
         std::bind_front(&Dispatch::take_delivery_status, this));
  } else {
    send_directive(placement);
  }
}

// Replicas of one version go to a node together. Not those with ports, each of which the node commits by itself.
void Dispatch::add_to_batch(const Placement& placement, rpc::PlaceRequest request) {
  const std::string key = batch_key(placement);
  PlacementBatch& batch = batches_[key];
  if (batch.requests.empty()) {
    ++calls_[batch.node = placement.node];
    const bool alone = placement.is_job() || !request.assignment.policy.ports.empty();
    batch.room = alone ? 1 : std::min(max_batch_bytes / to_json(request).text().size(), max_batch_placements);
  }
  batch.requests.push_back(std::move(request));
  if (batch.requests.size() >= batch.room) send_batch(std::move(batches_.extract(key).mapped()));
}

void Dispatch::send_batches() {
  for (auto& [key, batch] : std::exchange(batches_, {})) send_batch(std::move(batch));
}

void Dispatch::send_batch(PlacementBatch batch) {
  --calls_[batch.node];  // It was only held for this.
  Strings decisions;
  for (const rpc::PlaceRequest& request : batch.requests) decisions.push_back(request.assignment.decision);
  if (decisions.size() == 1) {
    return send(decisions, {rpc::methods::place, decisions.front(), to_json(batch.requests.front())},
                std::bind_front(&Dispatch::take_placed, this));
  }
  send(decisions,
       {rpc::methods::place_many, decisions.front(), to_json(rpc::PlaceManyRequest{std::move(batch.requests)})},
       [this](const Placement& placement, const rpc::Answer& whole) {
         return take_placed(placement, answer_for(placement.decision, whole));
       });
}

bool Dispatch::has_image(const Placement& placement) {
  const NodeRecord& node = state_.nodes.at(placement.node);
  const std::pair key(placement.node, placement.image.digest);
  const bool is_missed = missed_.contains(key) && !missed_.at(key);
  if (!is_missed && (fetched_.contains(key) || (node.info && contains(node.info->images, key.second)))) return true;
  const int64_t now_ms = state_.steady_ms();
  const auto is_young = [now_ms](const auto& fetch) { return now_ms - fetch.second < young_fetch_ms; };
  if (fetching_.contains(key) || std::ranges::count_if(fetching_, is_young) >= max_young_fetches) return false;
  fetching_[key] = now_ms;
  const auto heard = [this, key](const rpc::Answer& answer) {
    fetching_.erase(key);
    state_.wake();
    if (answer.body && missed_.contains(key)) missed_.at(key) = true;
    if (answer.body) return (void)fetched_.insert(key);
    const Error why = answer.body.error().within("the node could not fetch the image");
    (void)state_.change([&] {
      for (const auto& [decision, delivery] : deliveries_) {
        const Placement* waiting = state_.placements.find(decision);
        if (!delivery.unsent || waiting == nullptr || std::pair(waiting->node, waiting->image.digest) != key) continue;
        give_up(decision, "refused", why.message,
                answer.refused() ? why : fail(Status::unavailable, why.message).because(never_sent));
      }
    });
  };
  nodes_.call(placement.node, {rpc::methods::fetch, placement.decision, to_json(placement.image)}, fetch_timeout_ms,
              heard);
  return false;
}

void Dispatch::send(const Strings& decisions, rpc::NodeCall call, const Heard& heard) {
  const std::string node = state_.placements.at(decisions.front()).node;
  ++calls_[node];
  for (const std::string& decision : decisions) deliveries_[decision].busy = true;
  nodes_.call(node, std::move(call), nodes_.call_time_ms(), [this, decisions, node, heard](const rpc::Answer& answer) {
    --calls_[node];
    const auto taken = state_.transact([&]() -> Result<> {
      for (const std::string& decision : decisions) {
        if (const Placement* placement = state_.placements.find(decision)) BERTH_TRY(heard(*placement, answer));
      }
      return {};
    });
    for (const std::string& decision : decisions) {
      deliveries_[decision].busy = false;
      if (!taken || !answer.body) deliveries_[decision].not_before_ms = state_.steady_ms() + retry_ms;
    }
    take_up_backlog(node);
    state_.wake();
  });
}

// Without waiting for a pass, which looks at every placement. That also finds any that are abandoned here.
void Dispatch::take_up_backlog(const std::string& node) {
  Strings abandoned;
  auto& waiting = backlog_[node];
  for (size_t left = waiting.size(); left > 0 && (calls_[node] < max_calls_per_node || !batches_.empty()); --left) {
    const Placement* placement = state_.placements.find(waiting.front());
    waiting.pop_front();
    if (placement != nullptr) advance(*placement, abandoned);
  }
  send_batches();
}

Result<> Dispatch::take_placed(const Placement& placement, const rpc::Answer& answer) {
  if (answer.reach == Reach::unanswered && !failpoint("guessing")) return {};
  // The node may have removed the image since it last listed it. That is worth one more fetch.
  const std::pair image(placement.node, placement.image.digest);
  const bool was_stale = answer.refused() && answer.body.error().status == Status::not_found &&
                         !missed_.try_emplace(image, false).first->second;
  if (!was_stale) missed_.erase(image);
  if (!answer.body) {
    const Error& why = answer.body.error();
    give_up(placement.decision, answer.refused() ? "refused" : "forgotten", why.message,
            answer.refused() && !was_stale ? why : fail(Status::unavailable, why.message).because(never_sent));
  } else if (BERTH_TRY(from_json<rpc::DeliveryReply>(*answer.body)).status == rpc::DeliveryStatus::produced) {
    state_.placements.edit(placement.decision).delivered = true;
  }
  return {};
}

Result<> Dispatch::take_delivery_status(const Placement& placement, const rpc::Answer& answer) {
  if (!answer.body) return {};
  const rpc::DeliveryStatus status = BERTH_TRY(from_json<rpc::DeliveryReply>(*answer.body)).status;
  DeliveryState& delivery = deliveries_[placement.decision];
  delivery.missing =
      placement.desired == DesiredState::unload && !delivery.listed && delivery.acknowledged >= placement.generation;
  if (delivery.missing || status == rpc::DeliveryStatus::in_flight)
    delivery.not_before_ms = state_.steady_ms() + retry_ms;
  if (status == rpc::DeliveryStatus::produced && !placement.delivered) {
    state_.placements.edit(placement.decision).delivered = true;
    state_.audit("adopted", placement, "the answer was lost, and the node has the work");
  } else if (status == rpc::DeliveryStatus::nothing && placement.delivered &&
             placement.desired == DesiredState::unload) {
    state_.placements.erase(placement.decision);
  } else if (status == rpc::DeliveryStatus::nothing) {
    give_up(placement.decision, "forgotten",
            placement.delivered ? "the node no longer has it" : "the decision produced nothing");
  }
  return {};
}

void Dispatch::send_directive(const Placement& placement) {
  const rpc::DirectRequest request{
      {static_cast<const Directive&>(placement)},
      state_.nodes.at(placement.node).tier,
      placement.desired == DesiredState::run ? owner_of(placement).policy_for(placement) : std::nullopt};
  send({placement.decision}, {rpc::methods::direct, placement.decision, to_json(request)},
       [this, generation = request.generation, desired = request.desired](const Placement& directed,
                                                                          const rpc::Answer& answer) {
         DeliveryState& delivery = deliveries_[directed.decision];
         if (answer.body || failpoint("unrepeated"))
           delivery.acknowledged = std::max(delivery.acknowledged, generation);
         const bool absent = answer.refused() && answer.body.error().status == Status::not_found;
         // One that has never been listed may come and go between two inventories.
         if (absent || (answer.body && desired == DesiredState::unload && !delivery.listed)) delivery.missing = true;
         const std::string objection = answer.refused() && !absent ? answer.body.error().message : "";
         if (!objection.empty() && objection != delivery.objection) state_.audit("refused", directed, objection);
         if (answer.reach == Reach::answered) delivery.objection = objection;
         return Result<>();
       });
}

}  // namespace berth::controller
