// SPDX-License-Identifier: Apache-2.0
#include "core/engine/service_api.hpp"

#include "core/engine/command_watch.hpp"
#include "core/engine/engine.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/store/disk.hpp"

namespace berth::engine {
namespace {

using namespace std::chrono_literals;

Result<> poll_until(const Client& client, const std::function<Result<bool>()>& done) {
  for (auto pause = 2ms; !BERTH_TRY(done()); pause = std::min(pause * 2, 40ms)) BERTH_TRY(client.pause(pause));
  return {};
}

}  // namespace

ServiceApi::Statuses ServiceApi::statuses_of(const std::string& project, const std::string& name) {
  Statuses found = statuses(project);
  if (!name.empty()) std::erase_if(found, [&name](const ServiceStatus& status) { return status.name != name; });
  return found;
}

Result<std::vector<ReplicaStatus>> ServiceApi::rows(const ReplicaRef& which) {
  const ServiceRecord record = BERTH_TRY(find(which.project, which.service));
  Statuses found = statuses_of(record.project, record.name);
  auto replicas = found.empty() ? std::vector<ReplicaStatus>() : std::move(found[0].replicas);
  std::erase_if(replicas, [&which](const ReplicaStatus& row) { return !which.covers(row.replica); });
  return replicas;
}

Result<ReplicaStatus> ServiceApi::find_instance(const std::string& project, const std::string& id) {
  std::vector<ReplicaStatus> found;
  for (ServiceStatus& service : statuses(project)) {
    for (ReplicaStatus& row : service.replicas) {
      if (row.instance.starts_with(id) || row.decision.starts_with(id) || row.container.starts_with(id))
        found.push_back(std::move(row));
    }
  }
  if (found.empty()) return fail(Status::not_found, "there is no instance ", quote(id), "; see `berth ps --json`");
  if (found.size() > 1) return invalid("several instances begin with ", quote(id), "; give more of the id");
  return found.front();
}

Result<ServiceApi::Statuses> ServiceApi::show(const Client& client, const std::string& project, const std::string& name,
                                              bool wait) {
  Statuses found;
  BERTH_TRY(poll_until(client, [&] {
    found = statuses_of(project, name);
    return !wait || std::ranges::count(found, Rollout::working, &ServiceStatus::rollout) == 0;
  }));
  return found;
}

Result<policy::DeploymentReport> ServiceApi::deploy_for(const Caller& caller, policy::Deployment deployment) {
  const std::string project = deployment.project;
  deployment.by_token = caller.is_confined();
  BERTH_TRY(store::check_disk(engine_.config.data_dir));
  std::optional<Confinement> confinement;
  if (deployment.by_token) BERTH_TRY(confinement.emplace(engine_, project).admit(deployment));
  BERTH_TRY(validate(deployment));
  const auto lacks_image = [](const auto& service) { return service.second.image.empty(); };
  const auto empty =
      BERTH_TRY(std::ranges::any_of(deployment.spec.services, lacks_image) ? engine_.image_store.provide_empty()
                                                                           : images::ImageLease{});

  History& history = engine_.history;
  if (!deployment.dry_run && !history.has(project))
    BERTH_TRY(history.add({project}, engine_.system->services_of(project)));
  policy::DeploymentReport report = BERTH_TRY(deploy(deployment));
  if (confinement) confinement->complete(report);
  if (deployment.dry_run) return report;
  const Revision revision{.project = project, .actor = caller.actor, .rollback_to = deployment.rollback_to};
  if (const auto added = history.add(revision, engine_.system->services_of(project)); !added)
    report.warnings.push_back("the project was applied, but its history lacks that: " + added.error().message);
  return report;
}

Result<policy::DeploymentReport> ServiceApi::apply(const Caller& caller, policy::Deployment deployment) {
  for (auto& [name, spec] : deployment.spec.services) {
    spec.defaults = Defaults::trusted;
    // Sharing is a dependency, whether or not the client says so.
    for (const std::string& lender : lenders_of(spec)) spec.depends_on.try_emplace(lender);
  }
  const auto lock = engine_.project_locks.take(deployment.project);
  return deploy_for(caller, std::move(deployment));
}

// Each service gets the defaults that it had, so what a token wrote gains nothing from an administrator's rollback.
Result<policy::DeploymentReport> ServiceApi::roll_back(const Caller& caller, const std::string& project,
                                                       std::optional<int64_t> revision, bool dry_run) {
  const auto lock = engine_.project_locks.take(project);
  const std::vector<Revision> all = BERTH_TRY(engine_.history.of(project));
  const auto found =
      all.empty() ? all.end() : std::ranges::find(all, revision.value_or(all.back().number - 1), &Revision::number);
  if (found == all.end()) {
    return fail(Status::not_found, "project ", printable(project), " has no ",
                revision ? cat("revision ", *revision) : "earlier revision", "; see `berth history`");
  }
  policy::Deployment deployment{
      .project = project, .dry_run = dry_run, .remove_orphans = true, .rollback_to = found->number};
  for (const auto& [name, service] : found->services) {
    deployment.spec.services[name] = service.spec;
    deployment.images[name] = service.image;
  }
  return deploy_for(caller, std::move(deployment)).within("revision ", found->number);
}

Result<> ServiceApi::command(const Client& client, policy::Command what, const ReplicaRef& which) {
  const ServiceRecord record = BERTH_TRY(find(which.project, which.service));
  CommandWatch watch(*this, what, {record.project, record.name, which.replica});
  const Strings affected = BERTH_TRY(begin_command(what, record, which.replica));
  return poll_until(client, [&] { return watch.is_done(affected); });
}

Result<> ServiceApi::unload(const Client& client, const ReplicaStatus& row) {
  const ServiceRecord record = BERTH_TRY(find(row.project, row.name));
  BERTH_TRY(begin_command(policy::Command::unload, record, row.replica));
  const auto is_it = [&row](const ReplicaStatus& it) {
    return it.instance == row.instance && it.decision == row.decision && it.state != ReplicaState::unknown &&
           it.state != ReplicaState::lost;
  };
  return poll_until(client, [&] {
    const Statuses found = statuses_of(record.project, record.name);
    return found.empty() || std::ranges::none_of(found[0].replicas, is_it);
  });
}

Result<> ServiceApi::remove(const Client& client, const std::string& project, const std::string& name) {
  if (project.empty()) return invalid("name a project");
  Strings instances;
  for (const ServiceStatus& service : statuses_of(project, name)) {
    for (const ReplicaStatus& row : service.replicas) instances.push_back(row.instance);
  }
  const Strings keys = BERTH_TRY(begin_removal(project, name));
  BERTH_TRY(poll_until(client, [&]() -> Result<bool> {
    const bool removed = BERTH_TRY(Result<bool>(are_removed(keys)));
    return !BERTH_TRY(engine_.system->any_is_going(instances)) && removed;
  }));
  engine_.system->let_removals_finish();
  return {};
}

Result<std::map<std::string, Strings>> ServiceApi::take_down(const Client& client, const std::string& project,
                                                             const std::optional<DownRequest>& volumes) {
  const Strings owned =
      volumes ? BERTH_TRY(engine_.volumes->owned_by(project, volumes->volumes, client.caller)) : Strings{};
  BERTH_TRY(remove(client, project, {}));
  if (const auto lock = engine_.project_locks.take(project); engine_.system->services_of(project).empty())
    BERTH_TRY(engine_.history.erase(project));
  BERTH_TRY(engine_.networks.remove_unused(project));
  return volumes ? engine_.volumes->remove_unused(project, owned) : std::map<std::string, Strings>();
}

}  // namespace berth::engine
