#include "core/node/deployment.hpp"

#include "core/model/identity.hpp"
#include "core/node/ports.hpp"
#include "core/node/resource_claim.hpp"
#include "core/node/service_trial.hpp"
#include "core/runtime/placed_files.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

class Deployer {
 public:
  Deployer(Node& node, ResourceClaim& resources) : node_(node), resources_(resources), asked_(resources.deployment()) {}

  Result<DeploymentReport> run() {
    BERTH_TRY(resources_.resolve());
    report_.warnings = resources_.warnings();
    for (const auto& [name, spec] : asked_.spec.services) BERTH_TRY(about(asked_, name, try_out(name, spec)));
    BERTH_TRY(node_.ask([this] { return commit(); }));
    return report_;
  }

 private:
  /// On the loop's thread. One that is being removed counts as absent.
  const Service* existing(const std::string& name) {
    const auto found = node_.services().find(asked_.project, name);
    return found && !(*found)->record.removing ? *found : nullptr;
  }

  /// Takes the service through every gate of a start, which also settles its image and backend.
  Result<> try_out(const std::string& name, const ServiceSpec& spec) {
    const auto old = BERTH_TRY(node_.ask([&]() -> Result<std::optional<Version>> {
      if (const auto elsewhere = misfit(spec.siting, node_.name()))
        return invalid(*elsewhere, ", and this node is ", node_.id());
      if (spec.max_per_node > 0 && spec.replicas > spec.max_per_node)
        return invalid("it has more replicas than one node may run");
      if (existing(name) == nullptr) return std::nullopt;
      BERTH_TRY(check_own(*existing(name)));
      return existing(name)->record.current;
    }));
    LaunchOrder order = trial_order(asked_.project, name, spec);
    order.image = node_.images().find(spec.image);
    if (!order.image && old && old->spec.image == spec.image) order.image = node_.images().find(old->image);
    if (old && spec.backend.empty() && isolates_enough(old->backend, spec)) order.spec.backend = old->backend;
    BERTH_TRY(check_platform(spec.platform, node_platform(), "this node"));
    const std::optional<OwnNetworking> own = order.own_networking;
    if (old && order.image &&
        same_replicas(
            *old,
            {{}, spec, {{}, order.image->first.digest}, old->backend, old->own_networking ? own : std::nullopt})) {
      report_.backends[name] = old->backend;
      versions_[name] = *old;
      return {};
    }
    const auto trial = try_service(node_, spec, order);
    if (!trial && (trial.error().status != Status::not_found || !asked_.dry_run)) return trial.error();
    if (!trial) report_.missing_images.push_back(name);
    versions_[name] = trial ? trial->version : Version{new_id(), spec};
    report_.backends[name] = trial ? trial->version.backend : backend_for(order.spec);
    if (trial) held_.push_back(trial->image);
    return {};
  }

  std::string backend_for(const WorkloadSpec& spec) {
    return node_.await<std::string>([&](const auto& done) {
      node_.registry().choose(wish_of(spec),
                              [done](Result<LoadedBackend*> it) { done(it ? (*it)->manifest.name : ""); });
    });
  }

  /// One that is not loaded cannot say, and the service waits for it rather than move.
  bool isolates_enough(const std::string& backend, const ServiceSpec& spec) {
    return node_.ask([&] {
      const LoadedBackend* loaded = node_.registry().find(backend);
      return loaded == nullptr || loaded->manifest.isolation >= spec.isolation.value_or(Isolation::container);
    });
  }

  /// Null if the project has no such service.
  const Version* version_of(const std::string& name) {
    if (versions_.contains(name)) return &versions_.at(name);
    return existing(name) != nullptr ? &existing(name)->record.current : nullptr;
  }

  Result<> check_neighbours(const std::string& name, const ServiceSpec& spec) {
    const std::string& backend = versions_.at(name).backend;
    for (const std::string& other : lenders_of(spec)) {
      const Version* lender = version_of(other);
      if (lender != nullptr && lender->backend != backend && !backend.empty() && !lender->backend.empty())
        return invalid("it shares with service ", quote(other), ", which is on backend ", lender->backend, ", not ",
                       backend);
    }
    for (const auto& [other, dependency] : spec.depends_on) {
      const Version* needed = dependency.condition == Condition::service_healthy ? version_of(other) : nullptr;
      const auto image = needed != nullptr ? node_.images().find(needed->image) : Error{};
      if (image && !resolve_health(needed->spec.healthcheck, image->second->config.healthcheck))
        report_.warnings.push_back(lacks_check_warning(name, other));
    }
    return {};
  }

  Result<> revise(const std::string& name) {
    const ServiceSpec& spec = asked_.spec.services.at(name);
    const Service* old = existing(name);
    Version version = versions_.at(name);
    if (spec.replicas > 1 && version.own_networking && version.own_networking->has_fixed_port()) {
      return invalid("backend ", version.backend,
                     " publishes ports itself, so replicas cannot share one; give a range");
    }
    BERTH_TRY(check_neighbours(name, spec));
    const bool update = old != nullptr && !same_replicas(old->record.current, version);
    if (update && old->record.current.backend != version.backend && !version.backend.empty() &&
        std::any_of(old->replicas.begin(), old->replicas.end(), std::mem_fn(&Replica::has_volumes))) {
      return fail(Status::conflict, "its volumes would be left behind on backend ", old->record.current.backend);
    }
    if (update) BERTH_TRY(check_room(demand_of(version.spec), node_.services().capacity()));
    ServiceRecord record = old == nullptr ? ServiceRecord{asked_.project, name, {}, version}
                           : update       ? with_version(*old, version)
                                          : old->record;
    bring_up(record, spec, old == nullptr, new_id());
    record.restart_owed = old != nullptr && !update && (record.restart_owed || follows_update(spec, report_));
    record.policy.file_sources = local_sources(spec.files, spec.file_sources);
    record.published = BERTH_TRY(assign_ports(version.own_networking ? std::vector<Port>() : spec.ports,
                                              old != nullptr ? old->record.published : std::vector<Port>(), ports_));
    const bool down = old != nullptr && is_down(*old);
    report_.actions[name] = action_for(old != nullptr ? &old->record : nullptr, record, update, down);
    if (down) revived_.push_back(record.key());
    if (const LoadedBackend* backend = node_.registry().find(version.backend))
      warn_of_missing_defaults(report_, name, spec, node_.registry().status_of(*backend));
    if (old == nullptr || down || to_json(record).text() != to_json(old->record).text())
      records_.push_back(std::move(record));
    return {};
  }

  /// Deals with the services that are not in the request, and returns those that stay in the project.
  std::vector<const ServiceRecord*> survey() {
    std::vector<const ServiceRecord*> staying;
    for (const auto& [key, service] : node_.services().all()) {
      ServiceRecord record = service.record;
      const bool ours = record.project == asked_.project;
      const bool orphan = !service.placed() && is_orphan(asked_, record);
      if (orphan && !record.removing) report_.actions[record.name] = asked_.remove_orphans ? "remove" : "orphan";
      if (orphan && asked_.remove_orphans) {
        record.removing = true;
        record.published.clear();
        records_.push_back(record);
      }
      const bool replaced = ours && asked_.spec.services.contains(record.name);
      for (const Port& port : service.record.published)
        (replaced || record.removing ? ports_.released : ports_.taken).push_back(port);
      if (ours && !replaced && !record.removing) staying.push_back(&service.record);
    }
    return staying;
  }

  Result<> commit() {
    const Strings order = BERTH_TRY(order_of(asked_, survey()));
    for (const std::string& name : order) BERTH_TRY(about(asked_, name, revise(name)));
    if (asked_.dry_run) return {};
    return resources_.commit(
        [this](Changes changes) { return node_.services().put(records_, std::move(changes), revived_); });
  }

  Node& node_;
  ResourceClaim& resources_;
  const Deployment& asked_;
  std::map<std::string, Version> versions_;
  std::vector<ImageHandle> held_;
  PortBook ports_{.is_free = is_port_free};
  std::vector<ServiceRecord> records_;
  Strings revived_;
  DeploymentReport report_;
};

}  // namespace

Result<DeploymentReport> deploy(Node& node, const Deployment& deployment) {
  constexpr int most_attempts = 3;
  for (int attempt = 1;; ++attempt) {
    ResourceClaim resources(node, deployment);
    auto report = Deployer(node, resources).run();
    if (!resources.overtaken() || attempt == most_attempts) return report;
  }
}

}  // namespace berth
