#include "core/cluster/agent.hpp"

#include "core/model/error_codes.hpp"
#include "core/model/identity.hpp"
#include "core/trust/digest.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

/// Far longer than any call that is still on its way can be valid.
constexpr int64_t fence_time_ms = 86'400'000;
constexpr int64_t longest_wait_ms = 60'000;

std::string stamp_of(const Json& json) { return digest_of(json.text()).substr(7, 24); }

}  // namespace

Result<> Agent::recover() {
  const auto allegiance = BERTH_TRY(store_.load<Allegiance>());
  const auto assignments = BERTH_TRY(store_.load<Assignment>());
  const auto fences = BERTH_TRY(store_.load<Fence>());
  if (!allegiance.empty()) allegiance_ = allegiance.front();
  for (const Fence& fence : fences) fences_[fence.decision] = fence;
  for (const Assignment& assignment : assignments) {
    assignments_[assignment.decision] = assignment;
    if (assignment.want != Want::run) runtime_.follow(assignment);
  }
  return {};
}

void Agent::obey_only(const Strings& controllers) {
  if (!contains(controllers, allegiance_.controller)) allegiance_.epoch = 0;
}

Result<> Agent::check_epoch(int64_t epoch, const std::string& controller) {
  if (epoch < allegiance_.epoch)
    return fail(epoch_succeeded, "its epoch, ", epoch, ", has been succeeded by ", allegiance_.epoch);
  if (epoch == allegiance_.epoch) return {};
  allegiance_.epoch = epoch;
  allegiance_.controller = controller;
  // A node whose disk is full must still be heard, and its work stopped. The epoch then goes with the next commit.
  if (!store_.commit({Change::put("self", allegiance_)})) store_.write_lazily({Change::put("self", allegiance_)});
  return {};
}

void Agent::handle(const NodeCall& call, const Reply& reply) {
  if (const auto routed = route(call, reply); !routed) reply(routed.error());
}

Result<> Agent::route(const NodeCall& call, const Reply& reply) {
  if (call.method == methods::describe) {
    describe(BERTH_TRY(from_json<DescribeRequest>(call.body)), reply);
    return {};
  }
  if (!is_plain_name(call.decision)) return invalid("the call names no decision");
  if (call.method == methods::place) return place(call.decision, BERTH_TRY(from_json<PlaceRequest>(call.body)), reply);
  if (call.method == methods::place_many) return place_many(BERTH_TRY(from_json<PlaceManyRequest>(call.body)), reply);
  Json answer = Json::object();
  if (call.method == methods::adopt) {
    BERTH_TRY(adopt(BERTH_TRY(from_json<AdoptRequest>(call.body))));
  } else if (call.method == methods::direct) {
    BERTH_TRY(direct(call.decision, BERTH_TRY(from_json<DirectRequest>(call.body))));
  } else if (call.method == methods::settle) {
    answer = to_json(Settlement{BERTH_TRY(settle(call.decision))});
  } else if (call.method == methods::network) {
    BERTH_TRY(runtime_.take_view(BERTH_TRY(from_json<MeshView>(call.body))));
  } else if (call.method == methods::revoke) {
    BERTH_TRY(runtime_.revoke(BERTH_TRY(from_json<RevokeRequest>(call.body)).subjects));
  } else {
    return fail(Status::unsupported, "this node knows no method ", quote(call.method));
  }
  changed();
  reply(std::move(answer));
  return {};
}

void Agent::describe(const DescribeRequest& request, const Reply& reply) {
  if (request.head && (!allegiance_.head || allegiance_.head->digest != request.head->digest)) {
    allegiance_.head = request.head;
    store_.write_lazily({Change::put("self", allegiance_)});
  }
  const auto waiter = waiters_.insert(waiters_.end(), {request, reply});
  waiter->timer = clock_.after(std::clamp<int64_t>(request.wait_ms, 0, longest_wait_ms), [this, waiter] {
    if (stale_) look_again();
    answer(waiter);
  });
  if (request.facts_stamp != stamps_.facts_stamp || request.inventory_stamp != stamps_.inventory_stamp || stale_)
    changed();
}

void Agent::answer(std::list<Waiter>::iterator waiter) {
  const Waiter done = std::move(*waiter);
  waiters_.erase(waiter);
  Json description = to_json(stamps_);
  if (done.request.facts_stamp != stamps_.facts_stamp) description.put("facts", facts_);
  if (done.request.inventory_stamp != stamps_.inventory_stamp) description.put("inventory", inventory_);
  if (!done.request.head && allegiance_.head) description.put("head", to_json(*allegiance_.head));
  done.reply(std::move(description));
}

void Agent::changed() {
  stale_ = true;
  if (look_ || (waiters_.empty() && !abandoning_)) return;
  look_ = clock_.after(2 * rest_ms_, [this] {
    look_.reset();
    look_again();
    for (auto next = waiters_.begin(); next != waiters_.end();) {
      const DescribeRequest& has = next->request;
      const auto waiter = next++;
      if (has.facts_stamp != stamps_.facts_stamp || has.inventory_stamp != stamps_.inventory_stamp) answer(waiter);
    }
  });
}

void Agent::look_again() {
  const int64_t began = clock_.steady_ms();
  const std::vector<AssignmentReport> reports = runtime_.inventory();
  std::set<std::string_view> present;
  for (const AssignmentReport& report : reports) present.insert(report.decision);
  std::erase_if(assignments_, [&](const auto& entry) {
    if (entry.second.want != Want::unload || present.contains(entry.first)) return false;
    store_.write_lazily({Change::erase<Assignment>(entry.first)});
    runtime_.drop(entry.second);
    return true;
  });
  inventory_ = to_json(reports);
  facts_ = to_json(runtime_.facts());
  stamps_ = {stamp_of(facts_), stamp_of(inventory_)};
  stale_ = false;
  rest_ms_ = clock_.steady_ms() - began;
}

Result<> Agent::check_new(const std::string& decision) const {
  if (!is_plain_name(decision)) return invalid(quote(decision), " is not a decision's id");
  if (fences_.contains(decision)) return invalid("decision ", decision, " came after it was settled as nothing");
  return {};
}

Result<> Agent::place(const std::string& decision, PlaceRequest request, const Reply& reply) {
  if (request.assignment.decision != decision) return invalid("the call is for another decision than its body");
  BERTH_TRY(check_new(decision));
  // A refusal would say that nothing was produced.
  if (assignments_.contains(decision) || !in_flight_.insert(decision).second) {
    reply(to_json(Settlement{BERTH_TRY(settle(decision))}));
    return {};
  }
  runtime_.begin(std::move(request), [this, decision, reply](const Result<Assignment>& begun) {
    in_flight_.erase(decision);
    if (begun) assignments_[decision] = *begun;
    changed();
    reply(begun ? Result<Json>(to_json(Settlement{Fate::produced})) : begun.error());
  });
  return {};
}

Result<> Agent::place_many(PlaceManyRequest many, const Reply& reply) {
  if (many.requests.empty()) return invalid("there is nothing to place");
  const auto gathered = std::make_shared<std::pair<PlaceManyReply, size_t>>(PlaceManyReply{}, many.requests.size());
  for (PlaceRequest& request : many.requests) {
    const std::string decision = request.assignment.decision;
    const auto note = [gathered, decision, reply](const Result<Json>& answer) {
      auto& [all, left] = *gathered;
      all.outcomes[decision] = answer ? PlaceOutcome{*from_json<Settlement>(*answer)}
                                      : PlaceOutcome{{}, cat(code_of(answer.error().status)), answer.error().message};
      if (--left == 0) reply(to_json(all));
    };
    if (const auto placed = place(decision, std::move(request), note); !placed) note(placed.error());
  }
  return {};
}

Result<> Agent::adopt(AdoptRequest request) {
  if (request.assignments.empty()) return invalid("there is nothing to adopt");
  for (const Assignment& assignment : request.assignments) BERTH_TRY(check_new(assignment.decision));
  const auto adopted = BERTH_TRY(runtime_.adopt(std::move(request)));
  for (const Assignment& assignment : adopted) assignments_[assignment.decision] = assignment;
  return {};
}

Result<> Agent::direct(const std::string& decision, const DirectRequest& request) {
  const auto found = assignments_.find(decision);
  if (found == assignments_.end()) return fail(Status::not_found, "this node has no decision ", decision);
  if (request.generation <= found->second.generation) return {};
  if (found->second.want == Want::unload && request.want != Want::unload) return invalid("it has been unloaded");
  Assignment changed = found->second;
  static_cast<Directive&>(changed) = request;
  changed.tier = request.tier;
  if (request.policy) changed.policy = *request.policy;
  if (changed.want == Want::run) BERTH_TRY(runtime_.vet(changed));
  const auto stored = store_.commit({Change::put(decision, changed)});
  // Stopping is never held up by a full disk. But a crash would undo it, so it is not reported as done.
  if (!stored && changed.want != Want::run) {
    changed.want = Want::stop;
    changed.generation = found->second.generation;
    runtime_.follow(changed);
  }
  BERTH_TRY(stored);
  runtime_.follow(found->second = std::move(changed));
  return {};
}

Result<> Agent::abandon(const std::string& project, const std::string& name) {
  for (const auto& [decision, assignment] : assignments_) {
    if (assignment.is_job() || assignment.project != project || (!name.empty() && assignment.name != name)) continue;
    abandoning_ = true;
    BERTH_TRY(direct(decision, {{assignment.generation + 1, Want::unload, assignment.round}, assignment.tier}));
  }
  return {};
}

Result<Fate> Agent::settle(const std::string& decision) {
  if (assignments_.contains(decision)) return Fate::produced;
  if (in_flight_.contains(decision)) return Fate::in_flight;
  const Fence fence{decision, clock_.wall_ms() + fence_time_ms};
  Changes changes;
  std::erase_if(fences_, [&](const auto& entry) {
    if (entry.second.until_ms > clock_.wall_ms()) return false;
    changes.push_back(Change::erase<Fence>(entry.first));
    return true;
  });
  changes.push_back(Change::put(decision, fence));
  BERTH_TRY(store_.commit(std::move(changes)));
  fences_[decision] = fence;
  return Fate::nothing;
}

}  // namespace berth
