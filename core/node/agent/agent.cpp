// SPDX-License-Identifier: Apache-2.0
#include "core/node/agent/agent.hpp"

#include "core/base/digest.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/model/syntax/names.hpp"
#include "internal/failpoint.hpp"
#include "support/text.hpp"

namespace berth::node {
namespace {

/// Far longer than any call that is still on its way can be valid.
constexpr int64_t fence_time_ms = 86'400'000;
constexpr int64_t longest_wait_ms = 60'000;

std::string stamp_of(const Json& json) { return digest_of(json.text()).substr(7, 24); }

}  // namespace

Result<> Agent::recover() {
  const auto fencing = BERTH_TRY(store_.load<FencingState>());
  const auto assignments = BERTH_TRY(store_.load<Assignment>());
  const auto fences = BERTH_TRY(store_.load<Fence>());
  const auto standings = BERTH_TRY(store_.load<trust::SignedStanding>());
  if (!standings.empty()) standing_ = standings.front();
  if (!fencing.empty()) fencing_ = fencing.front();
  for (const Fence& fence : fences) fences_[fence.decision] = fence;
  for (const Assignment& assignment : assignments) {
    assignments_[assignment.decision] = assignment;
    if (assignment.desired != DesiredState::run) runner_.follow(assignment);
  }
  return {};
}

void Agent::obey_only(const Strings& controllers) {
  if (!contains(controllers, fencing_.controller)) fencing_.epoch = 0;
}

Result<> Agent::check_epoch(int64_t epoch, const std::string& controller) {
  if (epoch < fencing_.epoch)
    return fail(rpc::epoch_succeeded, "the caller's epoch, ", epoch, ", has been succeeded by ", fencing_.epoch);
  if (epoch == fencing_.epoch) return {};
  fencing_.epoch = epoch;
  fencing_.controller = controller;
  // A node whose disk is full must still be heard, and its work stopped. The epoch then goes with the next commit.
  if (!store_.commit({store::Change::put("self", fencing_)}))
    store_.write_lazily({store::Change::put("self", fencing_)});
  return {};
}

void Agent::handle(const rpc::NodeCall& call, const Reply& reply) {
  if (const auto routed = route(call, reply); !routed) reply(routed.error());
}

Result<> Agent::route(const rpc::NodeCall& call, const Reply& reply) {
  if (call.method == rpc::methods::describe) {
    describe(BERTH_TRY(from_json<rpc::DescribeRequest>(call.body)), reply);
    return {};
  }
  if (!is_plain_name(call.decision)) return invalid("the call names no decision");
  if (call.method == rpc::methods::place)
    return place(call.decision, BERTH_TRY(from_json<rpc::PlaceRequest>(call.body)), reply);
  if (call.method == rpc::methods::place_many)
    return place_many(BERTH_TRY(from_json<rpc::PlaceManyRequest>(call.body)), reply);
  if (call.method == rpc::methods::sweep) {
    runner_.remove_strays([reply](const Result<size_t>& count) {
      reply(count ? Result<Json>(Json::object({{"removed", *count}})) : count.error());
    });
    return {};
  }
  Json answer = Json::object();
  if (call.method == rpc::methods::adopt) {
    BERTH_TRY(adopt(BERTH_TRY(from_json<rpc::AdoptRequest>(call.body))));
  } else if (call.method == rpc::methods::direct) {
    BERTH_TRY(direct(call.decision, BERTH_TRY(from_json<rpc::DirectRequest>(call.body))));
  } else if (call.method == rpc::methods::delivery_status) {
    answer = to_json(rpc::DeliveryReply{BERTH_TRY(delivery_status(call.decision))});
  } else if (call.method == rpc::methods::network) {
    BERTH_TRY(runner_.take_view(BERTH_TRY(from_json<dns::MeshView>(call.body))));
  } else if (call.method == rpc::methods::revoke) {
    BERTH_TRY(revoke(BERTH_TRY(from_json<rpc::RevokeRequest>(call.body))));
  } else {
    return fail(Status::unsupported, "this node knows no method ", quote(call.method));
  }
  changed();
  reply(std::move(answer));
  return {};
}

void Agent::describe(const rpc::DescribeRequest& request, const Reply& reply) {
  if (request.head && (!fencing_.head || fencing_.head->digest != request.head->digest)) {
    fencing_.head = request.head;
    store_.write_lazily({store::Change::put("self", fencing_)});
  }
  const auto waiter = waiters_.insert(waiters_.end(), {request, reply});
  waiter->timer = clock_.after(std::clamp<int64_t>(request.wait_ms, 0, longest_wait_ms), [this, waiter] {
    if (stale_) look_again();
    answer(waiter);
  });
  if (request.info_stamp != stamps_.info_stamp || request.inventory_stamp != stamps_.inventory_stamp || stale_)
    changed();
}

void Agent::answer(std::list<Waiter>::iterator waiter) {
  const Waiter done = std::move(*waiter);
  waiters_.erase(waiter);
  Json description = to_json(stamps_);
  if (done.request.info_stamp != stamps_.info_stamp) description.put("facts", info_);
  if (done.request.inventory_stamp != stamps_.inventory_stamp) description.put("inventory", inventory_);
  if (!done.request.head && fencing_.head) description.put("head", to_json(*fencing_.head));
  if (!done.request.head && standing_) description.put("standing", to_json(*standing_));
  done.reply(std::move(description));
}

void Agent::changed() {
  stale_ = true;
  if (look_ || (waiters_.empty() && !abandoning_)) return;
  look_ = clock_.after(2 * rest_ms_, [this] {
    look_.reset();
    look_again();
    for (auto next = waiters_.begin(); next != waiters_.end();) {
      const rpc::DescribeRequest& has = next->request;
      const auto waiter = next++;
      if (has.info_stamp != stamps_.info_stamp || has.inventory_stamp != stamps_.inventory_stamp) answer(waiter);
    }
  });
}

void Agent::look_again() {
  const int64_t began = clock_.steady_ms();
  const std::vector<AssignmentReport> reports = runner_.inventory();
  std::set<std::string_view> present;
  for (const AssignmentReport& report : reports) present.insert(report.decision);
  std::erase_if(assignments_, [&](const auto& entry) {
    if (entry.second.desired != DesiredState::unload || present.contains(entry.first)) return false;
    store_.write_lazily({store::Change::erase<Assignment>(entry.first)});
    runner_.drop(entry.second);
    return true;
  });
  inventory_ = to_json(reports);
  info_ = to_json(runner_.info());
  stamps_ = {stamp_of(info_), stamp_of(inventory_)};
  stale_ = false;
  rest_ms_ = clock_.steady_ms() - began;
}

Result<> Agent::check_new(const std::string& decision) const {
  if (!is_plain_name(decision)) return invalid(quote(decision), " is not a decision's id");
  if (fences_.contains(decision) && !failpoint("unfenced"))
    return invalid("decision ", decision, " came after the node had said that it produced nothing");
  return {};
}

Result<> Agent::place(const std::string& decision, rpc::PlaceRequest request, const Reply& reply) {
  if (request.assignment.decision != decision) return invalid("the call is for another decision than its body");
  BERTH_TRY(check_new(decision));
  // A refusal would say that nothing was produced.
  if (assignments_.contains(decision) || !in_flight_.insert(decision).second) {
    reply(to_json(rpc::DeliveryReply{BERTH_TRY(delivery_status(decision))}));
    return {};
  }
  runner_.begin(std::move(request), [this, decision, reply](const Result<Assignment>& begun) {
    in_flight_.erase(decision);
    if (begun) assignments_[decision] = *begun;
    changed();
    reply(begun ? Result<Json>(to_json(rpc::DeliveryReply{rpc::DeliveryStatus::produced})) : begun.error());
  });
  return {};
}

Result<> Agent::place_many(rpc::PlaceManyRequest many, const Reply& reply) {
  if (many.requests.empty()) return invalid("there is nothing to place");
  const auto gathered =
      std::make_shared<std::pair<rpc::PlaceManyReply, size_t>>(rpc::PlaceManyReply{}, many.requests.size());
  for (rpc::PlaceRequest& request : many.requests) {
    const std::string decision = request.assignment.decision;
    const auto note = [gathered, decision, reply](const Result<Json>& answer) {
      auto& [all, left] = *gathered;
      all.outcomes[decision] = answer
                                   ? rpc::PlaceOutcome{*from_json<rpc::DeliveryReply>(*answer)}
                                   : rpc::PlaceOutcome{{}, cat(code_of(answer.error().status)), answer.error().message};
      if (--left == 0) reply(to_json(all));
    };
    if (const auto placed = place(decision, std::move(request), note); !placed) note(placed.error());
  }
  return {};
}

Result<> Agent::adopt(rpc::AdoptRequest request) {
  if (request.assignments.empty()) return invalid("there is nothing to adopt");
  for (const Assignment& assignment : request.assignments) BERTH_TRY(check_new(assignment.decision));
  const auto adopted = BERTH_TRY(runner_.adopt(std::move(request)));
  for (const Assignment& assignment : adopted) assignments_[assignment.decision] = assignment;
  return {};
}

Result<> Agent::revoke(const rpc::RevokeRequest& request) {
  BERTH_TRY(runner_.revoke(request.subjects));
  if (!request.standing || (standing_ && standing_->signature == request.standing->signature)) return {};
  BERTH_TRY(store_.commit({store::Change::put("self", *request.standing)}));
  standing_ = request.standing;
  return {};
}

Result<> Agent::direct(const std::string& decision, const rpc::DirectRequest& request) {
  const auto found = assignments_.find(decision);
  if (found == assignments_.end()) return fail(Status::not_found, "this node has no decision ", decision);
  if (request.generation <= found->second.generation) return {};
  if (found->second.desired == DesiredState::unload && request.desired != DesiredState::unload)
    return invalid("the decision has been unloaded");
  Assignment changed = found->second;
  static_cast<Directive&>(changed) = request;
  changed.tier = request.tier;
  if (request.policy) changed.policy = *request.policy;
  if (changed.desired == DesiredState::run) BERTH_TRY(runner_.vet(changed));
  const auto stored = store_.commit({store::Change::put(decision, changed)});
  // Stopping is never held up by a full disk. But a crash would undo it, so it is not reported as done.
  if (!stored && changed.desired != DesiredState::run) {
    changed.desired = DesiredState::stop;
    changed.generation = found->second.generation;
    runner_.follow(changed);
  }
  BERTH_TRY(stored);
  runner_.follow(found->second = std::move(changed));
  return {};
}

Result<> Agent::abandon(const std::string& project, const std::string& name) {
  for (const auto& [decision, assignment] : assignments_) {
    if (assignment.is_job() || assignment.project != project || (!name.empty() && assignment.name != name)) continue;
    abandoning_ = true;
    BERTH_TRY(direct(decision, {{assignment.generation + 1, DesiredState::unload, assignment.round}, assignment.tier}));
  }
  return {};
}

Result<rpc::DeliveryStatus> Agent::delivery_status(const std::string& decision) {
  if (assignments_.contains(decision)) return rpc::DeliveryStatus::produced;
  if (in_flight_.contains(decision)) return rpc::DeliveryStatus::in_flight;
  const Fence fence{decision, clock_.wall_ms() + fence_time_ms};
  store::Changes changes;
  std::erase_if(fences_, [&](const auto& entry) {
    if (entry.second.until_ms > clock_.wall_ms()) return false;
    changes.push_back(store::Change::erase<Fence>(entry.first));
    return true;
  });
  changes.push_back(store::Change::put(decision, fence));
  BERTH_TRY(store_.commit(std::move(changes)));
  fences_[decision] = fence;
  return rpc::DeliveryStatus::nothing;
}

}  // namespace berth::node
