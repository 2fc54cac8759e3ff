// SPDX-License-Identifier: Apache-2.0
#include "core/controller/scheduling.hpp"

#include "core/model/syntax/image_name.hpp"
#include "internal/failpoint.hpp"
#include "support/text.hpp"

namespace berth::controller {
namespace {

bool shares_any(const Strings& held, const Strings& wanted) {
  return std::ranges::any_of(wanted, [&held](const std::string& name) {
    return std::ranges::any_of(
        held, [&name](const std::string& it) { return name.ends_with('@') ? it.starts_with(name) : it == name; });
  });
}

std::vector<policy::Candidate> candidates_for(const ClusterState& state, const NodeMonitor& nodes,
                                              const policy::ScheduleRequest& request, const StringMap& refusals,
                                              bool agentless, const Placement* without) {
  std::map<std::string_view, policy::Candidate> candidates;
  for (const auto& [id, node] : state.nodes.all()) {
    if (agentless ? id != request.constraints.node : node.origin == Origin::agentless) continue;
    policy::Candidate& candidate = candidates[id] = {
        id, node.tier, node.info ? &*node.info : nullptr, nodes.silence_of(id), nodes.is_fresh(node), node.draining};
    if (refusals.contains(id)) candidate.blocker = "the node refused: " + refusals.at(id);
    if (std::string reason = nodes.network_problem(node); !reason.empty()) candidate.blocker = std::move(reason);
    for (const AssignmentReport& unknown : nodes.session(id).unknown_assignments) {
      if (unknown.over || state.placements.find(unknown.decision) != nullptr) continue;
      candidate.placed = candidate.placed + unknown.resources;
      // As after a restore. A second copy could open the same volume.
      if (unknown.row && unknown.row->project == request.project && unknown.row->name == request.name)
        candidate.blocker = "the node runs a copy that is not on record here; see `berth nodes sweep`";
    }
  }
  for (const auto& [decision, placement] : state.placements.all()) {
    const auto found = candidates.find(placement.node);
    if (found == candidates.end() || &placement == without) continue;
    policy::Candidate& candidate = found->second;
    const bool same = placement.project == request.project && placement.name == request.name;
    if (!same && !request.ports.empty() && !placement.is_job()) {
      const ServiceRecord* service = state.services.find(placement.key());
      const bool reported = placement.report && placement.report->row;
      for (const auto* ports : {reported ? &placement.report->row->ports : nullptr,
                                service != nullptr ? &service->policy.ports : nullptr}) {
        if (ports != nullptr) candidate.ports.insert(candidate.ports.end(), ports->begin(), ports->end());
      }
    }
    if (placement.ended() || (!placement.delivered && failpoint("uncounted"))) continue;
    candidate.placed = candidate.placed + placement.resources;
    ++candidate.placements;
    candidate.copies += same ? 1 : 0;
  }
  std::vector<policy::Candidate> listed;
  for (auto& [id, candidate] : candidates) listed.push_back(std::move(candidate));
  return listed;
}

policy::Decision choose_agentless(policy::Candidate candidate, const policy::ScheduleRequest& request,
                                  const std::string& image, const TrustConfig& trust) {
  const auto name = ImageName::parse(image);
  if (!name || name->tag == "latest")
    return {.refusal = invalid(
                "an agentless target takes only an image with a version: a digest, or a tag other than latest")};
  policy::Decision decision{{policy::examine_candidate(candidate, request, trust)}};
  for (size_t count = 0; count < request.replicas.size() && !decision.refusal; ++count, ++candidate.copies) {
    const policy::Assessment verdict = policy::examine_candidate(candidate, request, trust);
    if (verdict.reasons.empty()) {
      decision.choices.push_back({candidate.id, verdict.backend});
    } else {
      decision.refusal = fail(verdict.lasting ? Status::invalid : Status::unavailable, "target ", candidate.id, ": ",
                              join(verdict.reasons, ", and "));
    }
    decision.crowded = verdict.crowded;
    candidate.placed = candidate.placed + request.resources;
  }
  return decision;
}

}  // namespace

policy::ScheduleRequest basic_request(const ClusterState& state, const std::string& kind, const std::string& project,
                                      const WorkloadSpec& spec, const PlacementConstraints& constraints,
                                      const std::string& digest, const std::string& platform) {
  const auto standing = state.env.trust.check_revocation(digest);
  return {.kind = kind,
          .project = project,
          .requirements = policy::requirements_of(spec, platform),
          .constraints = constraints,
          .resources = {spec.memory_bytes},
          .host_network = spec.network_host,
          .has_bind = has_bind(spec),
          .digest = digest,
          .signers = state.env.trust.signers(digest),
          .revocation = standing ? "" : standing.error().message};
}

Strings holders_of(const ClusterState& state, const Strings& volumes) {
  if (volumes.empty() || failpoint("homeless")) return Strings{};
  std::set<std::string> used;
  std::set<std::string> holding;
  for (const auto& [decision, placement] : state.placements.all()) {
    if (shares_any(placement.volumes, volumes)) used.insert(placement.node);
  }
  for (const auto& [id, node] : state.nodes.all()) {
    if (node.info && shares_any(node.info->volumes, volumes)) holding.insert(id);
  }
  const std::set<std::string>& homes = used.empty() ? holding : used;
  return {homes.begin(), homes.end()};
}

Result<Strings> homes_of(const ClusterState& state, const Strings& volumes, const PlacementConstraints& constraints) {
  Strings homes = holders_of(state, volumes);
  if (homes.size() <= 1 || !constraints.node.empty()) return homes;
  return invalid("the work's volumes are on several nodes, ", join(homes),
                 "; say which is meant with x-berth.node or --node");
}

policy::Decision choose_nodes(const ClusterState& state, const NodeMonitor& nodes,
                              const policy::ScheduleRequest& request, const std::string& image,
                              const StringMap& refusals, const Placement* without) {
  const NodeRecord* pinned = state.nodes.find(request.constraints.node);
  const bool agentless = pinned != nullptr && pinned->origin == Origin::agentless;
  const std::vector<policy::Candidate> candidates = candidates_for(state, nodes, request, refusals, agentless, without);
  const auto named = [&request](const policy::Candidate& candidate) {
    return candidate.info != nullptr && selects(request.constraints.node, *candidate.info);
  };
  if (!request.constraints.node.empty() && std::ranges::count_if(candidates, named) > 1)
    return {.refusal = invalid("several nodes are called ", printable(request.constraints.node), "; pin it by id")};
  const TrustConfig trust = state.env.trust.config();
  return agentless ? choose_agentless(candidates.front(), request, image, trust)
                   : policy::decide(candidates, request, trust, state.env.kinds);
}

bool rules_out(const PlacementConstraints& constraints, const NodeInfo& info) {
  const auto is_awaited = [&info](const std::string& name) { return info.starting || contains(info.away, name); };
  return std::ranges::none_of(backends_named_in(constraints), is_awaited) &&
         unmet_constraint(constraints, info, info.backends);
}

const BackendStatus* backend_on(const ClusterState& state, const std::string& node, const std::string& backend) {
  const NodeRecord* record = state.nodes.find(node);
  return record != nullptr && record->info ? policy::find_backend(record->info->backends, backend) : nullptr;
}

Result<> permit_again(const ClusterState& state, const Placement& placement) {
  const BackendStatus* backend = backend_on(state, placement.node, placement.backend);
  if (backend == nullptr)
    return fail(Status::unavailable, "node ", placement.node, " does not offer backend ", placement.backend, " now");
  return state.env.trust.permit({placement.workload_kind, placement.project, state.nodes.at(placement.node).tier,
                                 backend->isolation.value_or(Isolation::none)},
                                placement.image.digest);
}

}  // namespace berth::controller
