// SPDX-License-Identifier: Apache-2.0
#include "core/controller/control_plane.hpp"

#include "core/base/log.hpp"

namespace berth::controller {
namespace {

constexpr int64_t tick_ms = 250;

}  // namespace

ControlPlane::ControlPlane(Environment environment)
    : state(std::move(environment)),
      nodes(state, [this](const std::string& node,
                          auto inventory) { return dispatch.take_inventory(node, std::move(inventory)); }),
      registry(state, nodes),
      mesh(state, nodes),
      dispatch(state, nodes, mesh),
      services{state, nodes, dispatch},
      reconciler(services),
      jobs(state, nodes, dispatch) {
  dispatch.set_owners(reconciler, jobs);
  state.undone = [this] { jobs.recount(); };
  state.found_behind = [this] { jobs.doubt_loaded_jobs(); };
  state.wake = [this] {
    if (!std::exchange(woken_, true)) schedule(std::max<int64_t>(last_pass_ms_ + rest_ms_ - state.steady_ms(), 0));
  };
}

Result<> ControlPlane::load() {
  BERTH_TRY(state.load());
  for (const auto& [decision, placement] : state.placements.all()) {
    const bool orphan =
        placement.is_job() && placement.desired != DesiredState::unload && state.jobs.find(placement.name) == nullptr;
    if (orphan || state.nodes.find(placement.node) == nullptr)
      return invalid("the stored placement ", decision, " is damaged: its node or its job is missing");
  }
  for (const auto& [id, pending] : state.pending_jobs.all()) {
    if (!pending.image || state.jobs.find(id) == nullptr) return invalid("the stored job ", id, " is damaged");
  }
  return jobs.load();
}

Result<> ControlPlane::start(int64_t epoch, const std::vector<PeerConfig>& peers,
                             const std::vector<NodeRecord>& agentless) {
  state.epoch = epoch;
  last_pass_ms_ = state.steady_ms();
  return registry.configure(peers, agentless);
}

void ControlPlane::schedule(int64_t delay_ms) {
  timer_ = state.env.clock.after(delay_ms, [this] { pass(); });
}

void ControlPlane::pass() {
  const int64_t began = state.steady_ms();
  const bool changed = std::exchange(woken_, false);
  // The silence was then the controller's own.
  if (began - last_pass_ms_ > tick_ms + state.env.dead_after_ms / 2) nodes.forgive_silence();
  const auto stored = state.change([this] {
    nodes.announce();
    mesh.allot();
    take_down_revoked();
    jobs.reconcile();
    reconciler.reconcile();
  });
  const std::string complaint = stored ? "" : stored.error().message;
  if (!stored && complaint != complaint_) log::error("no decision can be made: ", complaint);
  complaint_ = complaint;
  nodes.poll();
  registry.learn_peers();
  mesh.pump(changed || woken_);
  dispatch.pump();
  last_pass_ms_ = state.steady_ms();
  rest_ms_ = std::min(last_pass_ms_ - began, tick_ms);
  if (!stored) woken_ = false;
  schedule(woken_ ? rest_ms_ : tick_ms);
}

void ControlPlane::take_down_revoked() {
  if (state.env.trust.revoked().empty()) return;
  std::map<std::string, Result<>> standings;
  for (const auto& [decision, placement] : state.placements.all()) {
    const std::string& digest = placement.image.digest;
    if (!standings.contains(digest)) standings[digest] = state.env.trust.check_revocation(digest);
    if (standings[digest]) continue;
    if (!placement.is_job()) state.direct(decision, DesiredState::unload, standings[digest].error().message);
    if (placement.is_job() && placement.desired == DesiredState::run)
      jobs.stop(state.jobs.at(placement.name), {}, standings[digest].error().message);
  }
}

Result<> ControlPlane::revoke(const std::string& subject) {
  BERTH_TRY(record({.event = "revoke", .subject = subject}));
  return state.env.trust.revoke({subject});
}

Result<std::string> ControlPlane::record(trust::AuditEvent event) {
  event.decision = state.env.new_id();
  BERTH_TRY(state.change([&] { state.audit(event); }));
  return event.decision;
}

Result<size_t> ControlPlane::sweep(const std::string& id) {
  size_t count = 0;
  BERTH_TRY(state.change([&] {
    for (const AssignmentReport& report : nodes.session(id).unknown_assignments) {
      if (state.placements.find(report.decision) != nullptr) continue;
      const ReplicaStatus row = report.row.value_or(ReplicaStatus{report.job.value_or(Job{}).project, report.decision});
      Placement& placement =
          state.placements.edit(report.decision) = {{report.generation, DesiredState::run, report.round},
                                                    report.decision,
                                                    report.row ? service_kind : job_kind,
                                                    row.project,
                                                    row.name,
                                                    row.replica,
                                                    0,
                                                    id};
      placement.resources = report.resources;
      placement.delivered = true;
      state.direct(report.decision, DesiredState::unload, "the decision was not on record, and is swept on request");
      ++count;
    }
  }));
  return count;
}

Result<> ControlPlane::remove_node(const std::string& id, bool force) {
  for (const auto& [key, service] : state.services.all()) {
    Strings volumes = named_volumes(service.project, service.current.spec);
    volumes.push_back(key + '@');
    if (force || service.removing || !contains(holders_of(state, volumes), id)) continue;
    return fail(Status::conflict, "node ", id, " holds a volume of ", key,
                ", which would start elsewhere with an empty one; remove that first, or force it");
  }
  Strings decisions;
  for (const auto& [decision, placement] : state.placements.all()) {
    if (placement.node != id) continue;
    decisions.push_back(decision);
    if (!force && !placement.ended() && !nodes.is_lost(id))
      return fail(Status::conflict, "node ", id, " may still be running work; drain it first, or force it");
  }
  return state.change([&] {
    state.audit({.event = "node.removed", .node = id});
    for (const std::string& decision : decisions) {
      state.placements.edit(decision).delivered = true;  // It may have run, for all that anyone will ever know.
      dispatch.give_up(decision, "forgotten", "the node was removed");
    }
    if (const std::string subnet = state.nodes.at(id).subnet; !subnet.empty())
      state.retired_subnets.edit(subnet) = {subnet};
    state.nodes.erase(id);
  });
}

}  // namespace berth::controller
