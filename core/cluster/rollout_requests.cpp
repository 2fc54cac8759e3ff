// Rollouts: what users ask for.
#include "core/cluster/cluster_catalog.hpp"
#include "core/cluster/rollouts.hpp"
#include "core/node/launches.hpp"
#include "core/runtime/health.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Version version_from(const ServiceSpec& spec, const ImageTraits* image, std::string revision) {
  Version version{std::move(revision), spec, {}, spec.backend};
  if (image == nullptr) return version;
  version.image = image->id;
  version.platform = image->platform;
  version.own_volumes =
      !uncovered_volumes(spec, image->config).empty() ||
      std::any_of(spec.volumes.begin(), spec.volumes.end(), [](const auto& it) { return it.name.empty(); });
  return version;
}

/// Whether the backend that a service has on this node is still strong enough. One that is away is waited for.
bool isolates_enough(const ClusterState& state, const std::string& node, const std::string& name,
                     const ServiceSpec& spec) {
  const BackendStatus* backend = backend_on(state, node, name);
  return backend == nullptr || backend->isolation >= spec.isolation.value_or(Isolation::container);
}

/// Whether the new policy cannot be had by telling the node.
bool outgrows(const ClusterState& state, const Placement& placement, const ServicePolicy& before,
              const ServicePolicy& after) {
  const auto& facts = state.targets.at(placement.node).facts;
  const BackendStatus* backend = backend_on(state, placement.node, placement.backend);
  const bool own_network = backend != nullptr && !contains(backend->features, "network");
  return placement.want != Want::unload &&
         ((facts && misfit(after.siting, *facts)) ||
          (own_network && (before.ports != after.ports || before.container_name != after.container_name)));
}

/// Notes the nodes that run the service as their own. One that is not yet `placed` takes on their backend.
Result<> plan_adoption(const ClusterState& state, const ServiceSpec& spec, bool placed, ServiceRecord& record) {
  const Strings begun = record.adopt_from;
  record.adopt_from.clear();
  bool has_volumes = false;
  for (const auto& [id, target] : state.targets.all()) {
    const LocalService* own = own_service(target, record);
    if (own == nullptr) continue;
    if (placed && own->has_volumes && !contains(begun, id))
      return fail(Status::conflict, "node ", id,
                  " runs it too, with volumes of its own; remove it there, or from the cluster");
    const Placement taken{{}, {}, service_kind, record.project, {}, 1, 0, id, {}, own->backend, record.current.image};
    if (!record.current.image.digest.empty())
      BERTH_TRY(permit_again(state, taken).within("node ", id, " runs it as its own, and it cannot be adopted"));
    if (record.current.backend.empty() && isolates_enough(state, id, own->backend, spec))
      record.current.backend = own->backend;
    record.adopt_from.push_back(id);
    has_volumes = has_volumes || own->has_volumes;
  }
  if (record.adopt_from.size() > 1 && has_volumes)
    return fail(Status::conflict, "nodes ", join(record.adopt_from),
                " each run it, with volumes; remove it from all but one");
  return {};
}

}  // namespace

// One that has ended holds no capacity, so it is stopped, and then goes through the engine again.
bool Rollouts::revive(const Group& group) {
  bool any = false;
  for (const Placement* placement : group) {
    const auto& report = placement->report;
    const bool backing_off = report && report->exit && report->round == placement->round && !report->over;
    if (placement->want != Want::run || (!placement->ended() && !backing_off)) continue;
    state_.direct(placement->decision, Want::stop, "it is applied again");
    any = true;
  }
  if (any) state_.must_last();
  return any;
}

Result<> Rollouts::revise(const Deployment& deployment, const std::string& name, const ImageTraits* image,
                          DeploymentReport& report) {
  const ServiceSpec& spec = deployment.spec.services.at(name);
  const std::string key = cat(deployment.project, '/', name);
  const ServiceRecord* old = state_.services.find(key);
  if (old != nullptr && old->removing) old = nullptr;
  Version version = version_from(spec, image, state_.env.new_id());
  if (!version.platform.empty()) BERTH_TRY(check_platform(spec.platform, version.platform, "the image"));
  const Group group = groups()[key];
  bool update = false;
  if (old != nullptr) {
    const auto keeps = [&](const Placement* it) { return isolates_enough(state_, it->node, it->backend, spec); };
    if (version.backend.empty() && std::all_of(group.begin(), group.end(), keeps))
      version.backend = old->current.backend;
    const auto outgrown = [&](const Placement* it) { return outgrows(state_, *it, old->policy, spec); };
    update = !same_replicas(old->current, version) || std::any_of(group.begin(), group.end(), outgrown);
    const auto has_volumes = [](const Placement* it) { return !it->volumes.empty(); };
    if (version.backend != old->current.backend && std::any_of(group.begin(), group.end(), has_volumes))
      return fail(Status::conflict, "its volumes would be left behind on backend ", old->current.backend);
  }
  ServiceRecord record = old == nullptr ? ServiceRecord{deployment.project, name, {}, version}
                         : update       ? with_version(view_of(*old, group), version)
                                        : *old;
  bring_up(record, spec, old == nullptr, state_.env.new_id());
  record.restart_owed = old != nullptr && !update && (record.restart_owed || follows_update(spec, report));
  record.policy.file_sources.clear();  // They are the client's files, and no node's.
  BERTH_TRY(plan_adoption(state_, spec, !group.empty(), record));
  const bool down = old != nullptr && !update && (revive(group) || is_down({*old}));
  const bool changed = old == nullptr || to_json(record).text() != to_json(*old).text();
  const std::string action = record.adopt_from.empty() ? action_for(old, record, update, down) : "adopt";
  report.actions[name] = action;
  state_.then([this, key] {
    hindrances_.erase(key);
    state_.wake();
  });
  if (!changed) return {};

  // The count of replicas is no business of a node's.
  ServicePolicy before = old != nullptr ? old->policy : record.policy;
  before.replicas = spec.replicas;
  const bool new_policy = to_json(before).text() != to_json(record.policy).text();
  for (const Placement* placement : group) {
    if (!new_policy || placement->want == Want::unload) continue;
    Placement& told = state_.placements.edit(placement->decision);
    ++told.generation;
    if (const Version* own = version_in(record, told.revision))
      told.movable = placement_for(record, *own, told.replica).movable;
  }
  state_.chain({.event = "service." + action,
                .project = record.project,
                .subject = name,
                .detail = record.current.image.digest});
  state_.services.edit(key) = std::move(record);
  return {};
}

// Refuses what no node could ever take. What only has to wait is accepted, and `ps` says why it does.
Result<> Rollouts::try_out(const Deployment& deployment, const std::string& name, DeploymentReport& report) {
  const ServiceRecord& record = state_.services.at(cat(deployment.project, '/', name));
  Order order = BERTH_TRY(order_for(record, record.current, 1));
  order.replicas.resize(record.policy.replicas > 0 ? 1 : 0);
  // Signatures come after the pull.
  if (order.digest.empty()) order.signers = state_.env.trust.config().signers;
  const Decision decision = choose_sites(state_, targets_, order, record.current.spec.image);
  report.backends[name] = decision.choices.empty() ? record.current.backend : decision.choices.front().backend;
  if (const BackendStatus* backend =
          decision.choices.empty() ? nullptr : backend_on(state_, decision.choices.front().node, report.backends[name]))
    warn_of_missing_defaults(report, name, deployment.spec.services.at(name), *backend);
  if (deployment.dry_run) report.placements[name] = {to_json(decision.ranking).text()};
  const bool stands = contains(Strings{"unchanged", "change", "start", "restart"}, report.actions.at(name));
  if (!decision.refusal || decision.refusal->status == Status::unavailable || stands) return {};
  if (!deployment.dry_run) return *decision.refusal;
  report.refusals[name] = about(deployment, name, *decision.refusal).error().message;
  return {};
}

Result<DeploymentReport> Rollouts::deploy(const Deployment& asked, const ServiceImages& images) {
  BERTH_TRY(validate(asked));
  const auto resolution = resolve_resources(asked, inventory_of(state_));
  if (!resolution) return asked.dry_run ? resolution.error() : state_.refuse(asked.project, {}, resolution.error());
  const Deployment& deployment = resolution->deployment;
  DeploymentReport report{.warnings = resolution->warnings};
  const Error only_trying = fail(Status::cancelled, "a dry run");
  std::optional<Error> refusal;
  const auto work = [&]() -> Result<> {
    store_catalog(state_, resolution->catalog);
    std::vector<const ServiceRecord*> staying;
    for (const auto& [key, record] : state_.services.all()) {
      if (record.project != deployment.project || record.removing || deployment.spec.services.contains(record.name))
        continue;
      const bool orphan = is_orphan(deployment, record);
      if (orphan) report.actions[record.name] = deployment.remove_orphans ? "remove" : "orphan";
      if (orphan && deployment.remove_orphans) {
        begin_removal(key);
      } else {
        staying.push_back(&record);
      }
    }
    const Strings order = BERTH_TRY(order_of(deployment, staying));
    for (const std::string& name : order) {
      if (!images.contains(name)) report.missing_images.push_back(name);
      for (const auto& [other, dependency] : deployment.spec.services.at(name).depends_on) {
        if (dependency.condition == Condition::service_healthy && images.contains(other) &&
            !resolve_health(deployment.spec.services.at(other).healthcheck, images.at(other).config.healthcheck))
          report.warnings.push_back(lacks_check_warning(name, other));
      }
      BERTH_TRY(about(deployment, name,
                      revise(deployment, name, images.contains(name) ? &images.at(name) : nullptr, report)));
    }
    for (const std::string& name : order) BERTH_TRY(about(deployment, name, try_out(deployment, name, report)));
    return {};
  };
  const auto stored = state_.transact([&]() -> Result<> {
    if (const auto done = work(); !done) refusal = done.error();
    return refusal ? *refusal : deployment.dry_run ? only_trying : Result<>();
  });
  if (refusal) return deployment.dry_run ? *refusal : state_.refuse(deployment.project, {}, *refusal);
  if (!stored && !deployment.dry_run) return stored.error();
  return report;
}

void Rollouts::begin_removal(const std::string& key) {
  ServiceRecord& record = state_.services.edit(key);
  record.removing = true;
  state_.chain({.event = "service.remove", .project = record.project, .subject = record.name});
}

Result<Strings> Rollouts::remove(const std::string& project, const std::string& name) {
  Strings keys;
  BERTH_TRY(state_.transact([&] {
    for (const auto& [key, record] : state_.services.all()) {
      if (record.project == project && (name.empty() || record.name == name)) begin_removal(keys.emplace_back(key));
    }
    return Result<>();
  }));
  return keys;
}

Result<bool> Rollouts::are_removed(const Strings& keys) const {
  Groups all = groups();
  std::optional<Error> stuck;
  for (const std::string& key : keys) {
    const ServiceRecord* record = state_.services.find(key);
    if (record == nullptr || !record->removing) continue;
    const Group& group = all[key];
    const auto moving = [this](const Placement* it) {
      return it->want != Want::unload || !targets_.is_overdue(it->node);
    };
    if (group.empty() || std::any_of(group.begin(), group.end(), moving)) return false;
    if (std::all_of(group.begin(), group.end(), [&](const Placement* it) { return is_leaving(*record, *it); }))
      return false;
    stuck = fail(Status::unavailable, "service ", record->name, " will be removed when node ", group.front()->node,
                 " returns, or is itself removed with `berth nodes rm`");
  }
  return stuck ? Result<bool>(*stuck) : true;
}

Result<> Rollouts::carry_out(Command what, const std::string& key, std::optional<int> replica) {
  const ServiceRecord& record = state_.services.edit(key) =
      BERTH_TRY(after_command(state_.services.at(key), what, replica));
  state_.must_last();
  const Group group = groups()[key];
  for (const Placement* placement : group) {
    if (replica.value_or(placement->replica) != placement->replica) continue;
    const bool runs = placement->want == Want::run;
    if (what == Command::unload) {
      state_.direct(placement->decision, Want::unload, "on request");
    } else if (runs && (what == Command::stop || placement->ended())) {
      // One that has ended holds no capacity, so it is stopped, and then goes through the engine again.
      state_.direct(placement->decision, Want::stop, "on request");
    } else if (runs && what == Command::restart) {
      BERTH_TRY(permit_again(state_, *placement));
      state_.direct(placement->decision, Want::run, "a restart, on request");
    }
    if (what != Command::stop && placement->reschedules > 0)
      state_.placements.edit(placement->decision).reschedules = 0;
  }
  for (const auto& [other_key, other] : state_.services.all()) {
    const auto& needs = other.policy.depends_on;
    const bool follows =
        other.project == record.project && needs.contains(record.name) && needs.at(record.name).restart;
    if (what == Command::restart && follows && other.stopped.empty()) BERTH_TRY(carry_out(what, other_key, {}));
  }
  return {};
}

Result<> Rollouts::command(Command what, const std::string& key, std::optional<int> replica) {
  auto done = state_.transact([&] { return carry_out(what, key, replica); });
  if (done) hindrances_.erase(key);
  if (done || done.error().status != Status::invalid) return done;
  return state_.refuse(state_.services.at(key).project, state_.services.at(key).name, done.error());
}

}  // namespace berth
