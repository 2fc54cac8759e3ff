#include "core/node/deployment.hpp"

#include "core/model/identity.hpp"
#include "core/node/ports.hpp"
#include "core/node/service_view.hpp"
#include "core/node/volumes.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

bool same_replicas(const Version& a, const Version& b) {
  return a.image.digest == b.image.digest && a.backend == b.backend && a.own_networking == b.own_networking &&
         to_json(a.spec).text() == to_json(b.spec).text();
}

OwnNetworking own_networking_of(const std::string& project, const std::string& name, const ServiceSpec& spec) {
  OwnNetworking own{spec.ports};
  for (const auto& [key, membership] : networks_of(project, spec)) {
    const auto [owner, network] = cut(key, '/');
    Strings aliases = membership.aliases;
    aliases.insert(aliases.end(), {name, cat(name, '.', project, '.', internal_domain)});
    if (!spec.container_name.empty()) aliases.push_back(spec.container_name);
    own.networks.push_back({std::string(owner), std::string(*network), aliases, membership.internal});
  }
  return own;
}

bool is_working(const Service& service, const Version& version) {
  return std::any_of(service.replicas.begin(), service.replicas.end(), [&version](const Replica& replica) {
    return replica.revision == version.revision && replica.live() && !replica.dismissed &&
           (replica.proven || replica.serving());
  });
}

/// What the record becomes with this version as its current one. The fallback is the oldest version still at work.
ServiceRecord with_version(const Service& service, Version next) {
  ServiceRecord record = service.record;
  if (record.previous && same_replicas(*record.previous, next) && is_working(service, *record.previous))
    next = *record.previous;
  const bool previous_works =
      record.previous && record.previous->revision != next.revision && is_working(service, *record.previous);
  if (!previous_works)
    record.previous = is_working(service, record.current) ? std::optional(record.current) : std::nullopt;
  record.current = std::move(next);
  record.halted.clear();
  record.stopped.clear();
  return record;
}

class Deployer {
 public:
  Deployer(Node& node, const Deployment& deployment) : node_(node), asked_(deployment) {}

  Result<DeploymentReport> run() {
    if (!is_project_name(asked_.project))
      return invalid(quote(asked_.project), " is not a project name: use a-z, 0-9, - and _");
    for (const auto& [name, spec] : asked_.spec.services) BERTH_TRY(about(name, validate(name, spec)));
    for (const auto& [name, spec] : asked_.spec.services) BERTH_TRY(about(name, try_out(name, spec)));
    BERTH_TRY(node_.ask([this] { return commit(); }));
    return report_;
  }

 private:
  [[nodiscard]] Result<> about(const std::string& name, Result<> outcome) const {
    const std::string& place = asked_.spec.services.at(name).place;
    return std::move(outcome).within(place, place.empty() ? "" : ": ", "service ", quote(name));
  }

  /// On the loop's thread. One that is being removed counts as absent.
  const Service* existing(const std::string& name) {
    const auto found = node_.services().find(asked_.project, name);
    return found && !(*found)->record.removing ? *found : nullptr;
  }

  /// Takes the service through every gate of a start, which also settles its image and backend.
  Result<> try_out(const std::string& name, const ServiceSpec& spec) {
    const auto old = node_.ask([&]() -> std::optional<Version> {
      return existing(name) != nullptr ? std::optional(existing(name)->record.current) : std::nullopt;
    });
    LaunchOrder order = replica_order({.project = asked_.project, .name = name}, spec, 1);
    order.id = new_id();
    order.trial = true;
    order.image = node_.images().find(spec.image);
    if (!order.image && old && old->spec.image == spec.image) order.image = node_.images().find(old->image);
    if (old && spec.backend.empty() && isolates_enough(old->backend, spec)) order.spec.backend = old->backend;
    BERTH_TRY(check_platform(spec.platform));
    const std::optional<OwnNetworking> own = order.own_networking = own_networking_of(asked_.project, name, spec);
    if (old && order.image &&
        same_replicas(
            *old,
            {{}, spec, {{}, order.image->first.digest}, old->backend, old->own_networking ? own : std::nullopt})) {
      report_.backends[name] = old->backend;
      versions_[name] = *old;
      return {};
    }
    const auto plan =
        node_.await<Result<LaunchPlan>>([&](const auto& done) { plan_launch(node_.parts(), order, done); });
    if (!plan && plan.error().status == Status::not_found && asked_.dry_run) report_.missing_images.push_back(name);
    if (!plan && !contains(report_.missing_images, name)) return plan.error();
    versions_[name] = {new_id(), spec, plan ? plan->request.image : ImageId{}, plan ? plan->record.backend : ""};
    report_.backends[name] = plan ? plan->record.backend : backend_for(order.spec);
    if (!plan) return {};
    if (on_own_network(plan->request)) versions_[name].own_networking = own;
    held_.push_back(plan->image);
    return check_plan(spec, *plan);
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

  static Result<> check_platform(const std::string& platform) {
    const std::string ours = node_platform();
    if (platform.empty() || platform == "linux" || cat(platform, '/').starts_with(ours + '/')) return {};
    return invalid("platform: it is for ", printable(platform), ", and this node is ", ours);
  }

  Result<> check_plan(const ServiceSpec& spec, const LaunchPlan& plan) {
    const std::string& backend = plan.record.backend;
    if (!plan.can_exec && resolve_health(spec.healthcheck, {}))
      return invalid("backend ", backend, " cannot run health checks");
    const bool shut_in =
        std::any_of(spec.networks.begin(), spec.networks.end(), [](const auto& it) { return it.second.internal; });
    const StartRequest& request = plan.request;
    const bool renames =
        std::any_of(spec.links.begin(), spec.links.end(), [](const auto& it) { return it.first != it.second; });
    if (!request.network && !spec.network_host &&
        (spec.ports.size() > request.ports.size() || (shut_in && request.networks.empty()))) {
      return invalid("backend ", backend, " lacks the feature network, which ports and internal networks need");
    }
    if (renames && on_own_network(request))
      return invalid("backend ", backend, " lacks the feature network, which an alias in links needs");
    if (plan.request.volumes.empty()) return {};
    Strings missing = spec.external_volumes;
    const auto volumes = BERTH_TRY(list_volumes(node_, asked_.project, false));
    for (const VolumeStatus& volume : volumes) {
      std::erase(missing, volume.name);
      if (volume.backend == backend || !contains(plan.record.volumes, volume_key(volume))) continue;
      return fail(Status::conflict, "its volume ", volume.name, " would be left behind on backend ", volume.backend,
                  "; export it, remove it, and import it on ", backend);
    }
    if (missing.empty()) return {};
    return invalid("the external volume ", missing.front(),
                   " does not exist in this project; make it with `berth volume import`");
  }

  Result<> revise(const std::string& name) {
    const ServiceSpec& spec = asked_.spec.services.at(name);
    const Service* old = existing(name);
    Version version = versions_.at(name);
    if (spec.replicas > 1 && version.own_networking && version.own_networking->has_fixed_port()) {
      return invalid("backend ", version.backend,
                     " publishes ports itself, so replicas cannot share one; give a range");
    }
    const bool follows = std::any_of(spec.depends_on.begin(), spec.depends_on.end(), [this](const auto& need) {
      return need.second.restart && report_.actions.contains(need.first) && report_.actions[need.first] == "update";
    });
    if (follows) version.revision = new_id();
    const bool update = old != nullptr && (follows || !same_replicas(old->record.current, version));
    if (update && old->record.current.backend != version.backend && !version.backend.empty() &&
        std::any_of(old->replicas.begin(), old->replicas.end(), std::mem_fn(&Replica::has_volumes))) {
      return fail(Status::conflict, "its volumes would be left behind on backend ", old->record.current.backend);
    }
    ServiceRecord record = old == nullptr ? ServiceRecord{asked_.project, name, {}, version}
                           : update       ? with_version(*old, version)
                                          : old->record;
    record.policy = spec;
    std::erase_if(record.stopped, [&spec](int number) { return number > spec.replicas; });
    record.published = BERTH_TRY(assign_ports(version.own_networking ? std::vector<Port>() : spec.ports,
                                              old != nullptr ? old->record.published : std::vector<Port>(), ports_));
    const bool changed = old == nullptr || to_json(record).text() != to_json(old->record).text();
    report_.actions[name] = old == nullptr ? "create" : update ? "update" : changed ? "change" : "unchanged";
    if (changed) records_.push_back(std::move(record));
    return {};
  }

  /// Deals with the services that are not in the request, and returns what those that stay in the project need.
  std::map<std::string, std::map<std::string, Dependency>> survey() {
    std::map<std::string, std::map<std::string, Dependency>> needs;
    for (const auto& [key, service] : node_.services().all()) {
      ServiceRecord record = service.record;
      const bool ours = record.project == asked_.project;
      const bool orphan = ours && asked_.whole_file && !asked_.spec.services.contains(record.name) &&
                          !contains(asked_.spec.inactive, record.name);
      if (orphan && !record.removing) report_.actions[record.name] = asked_.remove_orphans ? "remove" : "orphan";
      if (orphan && asked_.remove_orphans) {
        record.removing = true;
        record.published.clear();
        records_.push_back(record);
      }
      const bool replaced = ours && asked_.spec.services.contains(record.name);
      for (const Port& port : service.record.published)
        (replaced || record.removing ? ports_.released : ports_.taken).push_back(port);
      if (!ours || replaced || record.removing) continue;
      for (auto& [name, dependency] : needs[record.name] = record.policy.depends_on) dependency.optional = true;
    }
    return needs;
  }

  Result<> commit() {
    auto needs = survey();
    for (const auto& [name, spec] : asked_.spec.services) needs[name] = spec.depends_on;
    const Strings order = BERTH_TRY(dependency_order(needs));
    for (const std::string& name : order) {
      if (asked_.spec.services.contains(name)) BERTH_TRY(about(name, revise(name)));
    }
    return asked_.dry_run ? Result<>() : node_.services().put(records_);
  }

  Node& node_;
  const Deployment& asked_;
  std::map<std::string, Version> versions_;
  std::vector<ImageHandle> held_;
  PortBook ports_{.is_free = is_port_free};
  std::vector<ServiceRecord> records_;
  DeploymentReport report_;
};

}  // namespace

Result<DeploymentReport> deploy(Node& node, const Deployment& deployment) { return Deployer(node, deployment).run(); }

}  // namespace berth
