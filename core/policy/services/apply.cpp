// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/apply.hpp"

#include "core/base/digest.hpp"
#include "core/model/syntax/names.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "support/json.hpp"

namespace berth::policy {
namespace {

constexpr size_t max_services = 1000;
constexpr int64_t max_replicas_in_a_file = 100'000;

bool is_working(const Service& service, const Version& version) {
  return service.any_replica(
      [&version](const Replica& it) { return it.revision == version.revision && it.worth_keeping(); });
}

/// Whether `up` has anything of it to start: a replica that is stopped or has ended, or an update that is halted.
bool is_down(const Service& service) {
  const ServiceRecord& record = service.record;
  const auto has_ended = [&record](const Replica& it) {
    return !it.live() && !it.dismissed && it.revision == record.current.revision;
  };
  return !record.stopped.empty() || !record.halted.empty() || service.any_replica(has_ended);
}

bool follows_update(const ServiceSpec& spec, const DeploymentReport& report) {
  return std::ranges::any_of(spec.depends_on, [&report](const auto& need) {
    return need.second.restart && report.actions.contains(need.first) &&
           contains(Strings{"update", "restart"}, report.actions.at(need.first));
  });
}

/// The fallback is the oldest version still at work.
ServiceRecord with_version(const Service& service, Version next) {
  ServiceRecord record = service.record;
  // A return to the version before finds its containers, even those that are not running.
  const auto is_previous = [&record](const Replica& it) { return it.revision == record.previous->revision; };
  if (record.previous && same_replicas(*record.previous, next) && service.any_replica(is_previous))
    next = *record.previous;
  const bool previous_works =
      record.previous && record.previous->revision != next.revision && is_working(service, *record.previous);
  record.data_changed = previous_works && (record.data_changed || may_have_changed_data(record, service.replicas));
  if (!previous_works) {
    // A controller publishes none itself, and a backend's own are part of the version.
    const ServicePorts& ports = record.published.empty() ? record.policy.ports : record.published;
    record.current.ports = record.current.own_networking ? ServicePorts() : ports;
    record.previous = is_working(service, record.current) ? std::optional(record.current) : std::nullopt;
  }
  record.current = std::move(next);
  record.current.ports.reset();
  record.restart = {};
  record.halted.clear();
  record.stopped.clear();
  return record;
}

/// Nothing of it is stopped or halted afterwards.
void bring_up(ServiceRecord& record, const ServiceSpec& spec, bool is_new, const std::string& tag) {
  const int before = is_new ? 0 : record.policy.replicas;
  if (spec.replicas > before) {
    std::erase_if(record.volume_tags, [before](const VolumeTag& it) { return it.from > before; });
    record.volume_tags.push_back({before + 1, tag});
  }
  record.policy = spec;
  record.policy.guarded_ports = !spec.ports.empty();
  record.restart.failure.clear();
  record.stopped.clear();
  record.halted.clear();
}

std::string action_for(const ServiceRecord* old, const ServiceRecord& record, bool update, bool down) {
  if (!record.adopt_from.empty()) return "adopt";
  if (old == nullptr) return "create";
  if (update) return "update";
  if (record.restart_owed) return "restart";
  // What the daemon itself fills in is no change of the user's.
  ServicePolicy before = old->policy;
  std::tie(before.defaults, before.file_sources) = std::tie(record.policy.defaults, record.policy.file_sources);
  before.guarded_ports = record.policy.guarded_ports;
  if (to_json(before).text() != to_json(record.policy).text() || old->published != record.published) return "change";
  return down ? "start" : "unchanged";
}

class ApplyPlanner {
 public:
  explicit ApplyPlanner(const ApplyInput& input) : input_(input), asked_(input.deployment) {}

  Result<ApplyPlan> run() {
    const Strings order = BERTH_TRY(dependency_order(survey()));
    for (const std::string& name : order) {
      if (input_.proposals.contains(name)) BERTH_TRY(about(asked_, name, revise(name)));
    }
    return std::move(plan_);
  }

 private:
  /// Deals with the services that are not in the request, and returns the dependencies of all that will be there.
  std::map<std::string, std::map<std::string, Dependency>> survey() {
    std::map<std::string, std::map<std::string, Dependency>> needs;
    for (const auto& [key, service] : in_project(input_.services, asked_.project)) {
      const ServiceRecord& record = service.record;
      if (record.removing) continue;
      const bool orphan = is_orphan(asked_, service);
      if (orphan) plan_.report.actions[record.name] = asked_.remove_orphans ? "remove" : "orphan";
      if (orphan && asked_.remove_orphans) {
        plan_.removals.emplace_back(record).removing = true;
      } else {
        for (auto& [name, dependency] : needs[record.name] = record.policy.depends_on) dependency.optional = true;
      }
    }
    for (const auto& [name, spec] : asked_.spec.services) needs[name] = spec.depends_on;
    return needs;
  }

  /// Null if the project has no such service.
  [[nodiscard]] const Version* version_of(const std::string& name) const {
    if (input_.proposals.contains(name)) return &input_.proposals.at(name).version;
    const Service* other = existing_service(input_.services, asked_.project, name);
    return other != nullptr ? &other->record.current : nullptr;
  }

  Result<> check_neighbours(const std::string& name, const ServiceSpec& spec, const std::string& backend) {
    for (const std::string& other : lenders_of(spec)) {
      const Version* lender = version_of(other);
      if (lender != nullptr && lender->backend != backend && !backend.empty() && !lender->backend.empty())
        return invalid("service ", quote(other), ", which it shares with, is on backend ", lender->backend, ", not ",
                       backend);
    }
    for (const auto& [other, dependency] : spec.depends_on) {
      const Version* needed = dependency.condition == Condition::service_healthy ? version_of(other) : nullptr;
      const auto check = needed != nullptr ? input_.health_check_of(needed->image) : Error{};
      if (!check || resolve_health(needed->spec.healthcheck, *check)) continue;
      plan_.report.warnings.push_back(
          cat("service ", quote(other), " has no health check, so service ", quote(name), " waits only for it to run"));
    }
    return {};
  }

  Result<> revise(const std::string& name) {
    const ServiceSpec& spec = asked_.spec.services.at(name);
    const Proposal& proposal = input_.proposals.at(name);
    const Version& version = proposal.version;
    const Service* old = existing_service(input_.services, asked_.project, name);
    if (spec.replicas > 1 && version.own_networking && version.own_networking->has_fixed_port())
      return invalid("backend ", version.backend,
                     " publishes ports itself, so replicas cannot share one; give a range");
    BERTH_TRY(check_neighbours(name, spec, version.backend));
    const bool undecided = proposal.image_missing && version.backend.empty();
    if (old != nullptr && old->record.current.backend != version.backend && !undecided &&
        old->any_replica(&Replica::has_volumes))
      return fail(Status::conflict, "the service's volumes would be left behind on backend ",
                  old->record.current.backend);

    const bool update = old != nullptr && (proposal.must_replace || !same_replicas(old->record.current, version));
    ServiceRecord record = old == nullptr ? ServiceRecord{asked_.project, name, {}, version}
                           : update       ? with_version(*old, version)
                                          : old->record;
    bring_up(record, spec, old == nullptr, input_.id);
    record.restart_owed = old != nullptr && !update && (record.restart_owed || follows_update(spec, plan_.report));
    BERTH_TRY(input_.complete(record, old));
    const bool down = old != nullptr && (proposal.has_failed || is_down(*old));
    const std::string& action = plan_.report.actions[name] =
        action_for(old != nullptr ? &old->record : nullptr, record, update, down);
    if (contains(Strings{"create", "update", "change"}, action)) record.change = input_.id;
    plan_.report.changes[name] = record.change;
    if (proposal.image_missing) plan_.report.missing_images.push_back(name);
    const bool differs = old == nullptr || to_json(record).text() != to_json(old->record).text();
    plan_.changes.push_back({std::move(record), differs, update, down});
    return {};
  }

  const ApplyInput& input_;
  const Deployment& asked_;
  ApplyPlan plan_;
};

}  // namespace

Result<> about(const Deployment& deployment, const std::string& name, Result<> outcome) {
  const std::string& place = deployment.spec.services.at(name).place;
  return std::move(outcome).within(place, place.empty() ? "" : ": ", "service ", quote(name));
}

Result<> validate(const Deployment& deployment) {
  if (!is_project_name(deployment.project))
    return invalid(quote(deployment.project), " is not a project name: use a-z, 0-9, - and _");
  if (deployment.spec.services.size() > max_services)
    return invalid("a file holds at most ", max_services, " services");
  for (const auto& [key, network] : deployment.spec.networks)
    BERTH_TRY(validate(network.addressing).within("network ", quote(key)));
  int64_t replicas = 0;
  for (const auto& [name, spec] : deployment.spec.services) {
    BERTH_TRY(about(deployment, name, validate(name, spec)));
    replicas += spec.replicas;
  }
  if (replicas > max_replicas_in_a_file)
    return invalid("a file holds at most ", max_replicas_in_a_file, " replicas in all");
  return {};
}

std::string fingerprint_of(const Version& version) {
  return digest_of(version.image.digest + to_json(version.spec).text()).substr(7, 32);
}

bool same_replicas(const Version& a, const Version& b) {
  return a.backend == b.backend && a.own_networking == b.own_networking && fingerprint_of(a) == fingerprint_of(b);
}

void warn_of_missing_defaults(DeploymentReport& report, const std::string& name, const ServiceSpec& spec,
                              const BackendStatus& backend) {
  const StringMap consequences{{"lasting_root", "starts with fresh files each time"},
                               {"no_init", "is not PID 1"},
                               {"new_privileges", "may gain nothing from set-id programs"}};
  if (backend.state != BackendState::ready) return;
  for (const std::string& feature : default_features(spec, spec.defaults, true)) {
    if (contains(backend.features, feature) || !consequences.contains(feature)) continue;
    report.warnings.push_back(cat("service ", quote(name), ' ', consequences.at(feature), ", since backend ",
                                  backend.name, " lacks the feature ", feature));
  }
}

bool may_stay_on(const BackendStatus* backend, const ServiceSpec& spec, const std::string& platform) {
  return backend == nullptr || !backend->loaded() ||
         (backend->isolation >= spec.isolation.value_or(Isolation::container) && runs_platform(*backend, platform));
}

const Service* existing_service(const ServiceMap& services, const std::string& project, const std::string& name) {
  const auto found = services.find(cat(project, '/', name));
  return found != services.end() && !found->second.record.removing ? &found->second : nullptr;
}

bool is_orphan(const Deployment& deployment, const Service& service) {
  const ServiceRecord& record = service.record;
  return record.project == deployment.project && deployment.whole_file && !service.placed() &&
         !deployment.spec.services.contains(record.name) && !contains(deployment.spec.inactive, record.name);
}

Result<ApplyPlan> plan_apply(const ApplyInput& input) { return ApplyPlanner(input).run(); }

}  // namespace berth::policy
