// SPDX-License-Identifier: Apache-2.0
#include "core/controller/services/deployer.hpp"

#include "core/controller/services/service_commands.hpp"
#include "core/model/syntax/platform.hpp"
#include "core/policy/resources/addresses.hpp"

namespace berth::controller {
namespace {

Version version_from(const ServiceSpec& spec, const ImageTraits* image, std::string revision) {
  Version version{std::move(revision), spec, {}, spec.backend};
  version.platform = spec.platform;
  if (image == nullptr) return version;
  version.image = image->id;
  version.platform = image->platform;
  version.own_volumes = !uncovered_volumes(spec, image->config).empty() ||
                        std::ranges::any_of(spec.volumes, [](const auto& it) { return it.name.empty(); });
  return version;
}

/// Whether the new policy cannot be had by telling the node.
bool outgrows(const ClusterState& state, const Placement& placement, const ServicePolicy& before,
              const ServicePolicy& after) {
  const auto& info = state.nodes.at(placement.node).info;
  const BackendStatus* backend = backend_on(state, placement.node, placement.backend);
  const bool own_network = backend != nullptr && !contains(backend->features, "network");
  const bool misreads_ports =
      info && info->network && !info->network->port_ranges && !std::ranges::all_of(after.ports, &ServicePort::has_ipv4);
  return placement.desired != DesiredState::unload &&
         ((info && rules_out(after.constraints, *info)) || misreads_ports ||
          (own_network && (before.ports != after.ports || before.container_name != after.container_name)));
}

/// Notes the nodes that run the service as their own. One that is not yet `placed` takes on their backend.
Result<> plan_adoption(const ClusterState& state, const ServiceSpec& spec, bool placed, ServiceRecord& record) {
  const Strings begun = record.adopt_from;
  record.adopt_from.clear();
  bool has_volumes = false;
  for (const auto& [id, node] : state.nodes.all()) {
    const LocalService* own = own_service(node, record);
    if (own == nullptr) continue;
    if (placed && own->has_volumes && !contains(begun, id))
      return fail(Status::conflict, "node ", id,
                  " runs it too, with volumes of its own; remove it there, or from the cluster");
    const Placement taken{{}, {}, service_kind, record.project, {}, 1, 0, id, {}, own->backend, record.current.image};
    if (!record.current.image.digest.empty())
      BERTH_TRY(permit_again(state, taken).within("node ", id, " runs it as its own, and it cannot be adopted"));
    if (record.current.backend.empty() &&
        policy::may_stay_on(backend_on(state, id, own->backend), spec, record.current.platform))
      record.current.backend = own->backend;
    record.adopt_from.push_back(id);
    has_volumes = has_volumes || own->has_volumes;
  }
  if (record.adopt_from.size() > 1 && has_volumes)
    return fail(Status::conflict, "nodes ", join(record.adopt_from),
                " each run it, with volumes; remove it from all but one");
  return {};
}

/// Whether `up` is to start it again: it has ended, or waits to be restarted.
bool is_revivable(const Placement* placement) {
  const auto& report = placement->report;
  const bool backing_off = report && report->exit && report->round == placement->round && !report->over;
  return placement->desired == DesiredState::run && (placement->ended() || backing_off);
}

/// Finds out what plan_apply() needs to know, and puts its plan into the transaction.
class ClusterDeployer {
 public:
  ClusterDeployer(ServiceParts& parts, const policy::Resolution& resolution, const ServiceImages& images)
      : parts_(parts),
        state_(parts.state),
        resolution_(resolution),
        asked_(resolution.deployment),
        images_(images),
        groups_(placement_groups(state_)),
        services_(parts.rescheduler.staying(groups_, asked_.project)) {}

  Result<policy::DeploymentReport> run() {
    policy::ApplyInput input{
        asked_, services_, {}, state_.env.new_id(), std::bind_front(&ClusterDeployer::health_check_of, this)};
    input.complete = [this](ServiceRecord& record, const policy::Service* /*old*/) {
      record.policy.file_sources.clear();  // They are the client's files, and no node's.
      return plan_adoption(state_, asked_.spec.services.at(record.name), !groups_[record.key()].empty(), record);
    };
    for (const auto& [name, spec] : asked_.spec.services)
      BERTH_TRY(policy::about(asked_, name, propose(name, spec, input.proposals[name])));
    policy::ApplyPlan plan = BERTH_TRY(policy::plan_apply(input));
    plan.report.warnings.insert(plan.report.warnings.begin(), resolution_.warnings.begin(), resolution_.warnings.end());
    state_.store_catalog(resolution_.catalog);
    for (const ServiceRecord& removed : plan.removals) begin_removal(state_, removed.key());
    for (const policy::ServiceChange& change : plan.changes) store(change, plan.report.actions.at(change.record.name));
    for (const policy::ServiceChange& change : plan.changes)
      BERTH_TRY(policy::about(asked_, change.record.name, try_out(change.record, plan.report)));
    for (const policy::ServiceChange& change : plan.changes) warn_of_firewalls(change.record, plan.report.warnings);
    return plan.report;
  }

 private:
  void warn_of_firewalls(const ServiceRecord& record, Strings& warnings) const {
    std::map<std::string, Strings> nodes;  // By advice.
    for (const auto& [id, node] : state_.nodes.all()) {
      const auto& info = node.info;
      if (!info || !info->network || rules_out(record.policy.constraints, *info)) continue;
      for (const std::string& advice : advice_on(record.policy.ports, info->network->firewall))
        nodes[advice].push_back(id);
    }
    for (const auto& [advice, ids] : nodes)
      warnings.push_back(cat("service ", quote(record.name), ", on node ", join(ids), ": ", advice));
  }

  [[nodiscard]] Result<std::optional<HealthCheck>> health_check_of(const ImageId& id) const {
    for (const auto& [name, image] : images_) {
      if (image.id.digest == id.digest) return image.config.healthcheck;
    }
    return fail(Status::not_found, "no service of this request has the image ", id.name);
  }

  Result<> propose(const std::string& name, const ServiceSpec& spec, policy::Proposal& proposal) {
    BERTH_TRY(policy::check_fit_for_cluster(spec));
    proposal.image_missing = !images_.contains(name);
    Version& version = proposal.version =
        version_from(spec, proposal.image_missing ? nullptr : &images_.at(name), state_.env.new_id());
    const policy::Service* old = policy::existing_service(services_, asked_.project, name);
    if (old == nullptr) return {};
    const PlacementGroup& group = groups_.at(old->record.key());
    const auto keeps = [&](const Placement* it) {
      return policy::may_stay_on(backend_on(state_, it->node, it->backend), spec, version.platform);
    };
    const Version& current = old->record.current;
    if (version.backend.empty() && spec.preferred_backend == current.spec.preferred_backend &&
        admits_platform(version.platform, current.platform) && std::ranges::all_of(group, keeps))
      version.backend = current.backend;
    proposal.must_replace =
        std::ranges::any_of(group, [&](auto* it) { return outgrows(state_, *it, old->record.policy, spec); });
    proposal.has_failed = std::ranges::any_of(group, is_revivable);
    return {};
  }

  void store(const policy::ServiceChange& change, const std::string& action) {
    const ServiceRecord& record = change.record;
    const policy::Service* old = policy::existing_service(services_, record.project, record.name);
    // The count of replicas is no business of a node's.
    ServicePolicy before = old != nullptr ? old->record.policy : record.policy;
    before.replicas = record.policy.replicas;
    const bool new_policy = to_json(before).text() != to_json(record.policy).text();
    for (const Placement* placement : groups_[record.key()]) {
      // One that has ended holds no capacity, so it is stopped, and then goes through the scheduler again.
      if (change.revives && !change.updates && is_revivable(placement))
        state_.direct(placement->decision, DesiredState::stop, "the service is applied again");
      if (!new_policy || placement->desired == DesiredState::unload) continue;
      Placement& told = state_.placements.edit(placement->decision);
      ++told.generation;
      if (const Version* own = version_in(record, told.revision))
        told.movable = parts_.scheduler.placement_for(record, *own, told.replica).movable;
    }
    state_.then([&parts = parts_, key = record.key()] {
      parts.blockers.clear(key);
      parts.state.wake();
    });
    if (!change.differs) return;
    state_.audit("service." + action, record, record.current.image.digest);
    state_.services.edit(record.key()) = record;
  }

  /// Refuses what no node could ever take. What only has to wait is accepted, and `ps` says why it does.
  Result<> try_out(const ServiceRecord& record, policy::DeploymentReport& report) const {
    const std::string& name = record.name;
    policy::ScheduleRequest request = BERTH_TRY(parts_.scheduler.request_for(record, record.current, 1));
    request.replicas.resize(record.policy.replicas > 0 ? 1 : 0);
    // Signatures come after the pull.
    if (request.digest.empty()) request.signers = state_.env.trust.config().signers;
    const policy::Decision decision = choose_nodes(state_, parts_.nodes, request, record.current.spec.image);
    const policy::Choice first =
        decision.choices.empty() ? policy::Choice{{}, record.current.backend} : decision.choices.front();
    report.backends[name] = first.backend;
    if (const BackendStatus* backend = backend_on(state_, first.node, first.backend))
      policy::warn_of_missing_defaults(report, name, asked_.spec.services.at(name), *backend);
    if (asked_.dry_run) report.placements[name] = {to_json(decision.ranking).text()};
    const bool stands = contains(Strings{"unchanged", "change", "start", "restart"}, report.actions.at(name));
    if (!decision.refusal || decision.refusal->status == Status::unavailable || stands) return {};
    if (!asked_.dry_run) return *decision.refusal;
    report.refusals[name] = policy::about(asked_, name, *decision.refusal).error().message;
    return {};
  }

  ServiceParts& parts_;
  ClusterState& state_;
  const policy::Resolution& resolution_;
  const policy::Deployment& asked_;
  const ServiceImages& images_;
  PlacementGroups groups_;
  const policy::ServiceMap services_;
};

}  // namespace

Result<policy::DeploymentReport> deploy_across(ServiceParts& parts, const policy::Deployment& asked,
                                               const ServiceImages& images) {
  ClusterState& state = parts.state;
  Result<policy::DeploymentReport> report = Error{};
  const auto stored = state.transact([&]() -> Result<> {
    const auto resolution = policy::resolve_resources(asked, state.resource_view());
    report = resolution ? ClusterDeployer(parts, *resolution, images).run() : resolution.error();
    return report && !asked.dry_run ? Result<>() : Error{};  // Any error undoes it.
  });
  if (asked.dry_run) return report;
  if (!report) return state.refuse(asked.project, {}, report.error());
  BERTH_TRY(stored);
  return report;
}

}  // namespace berth::controller
