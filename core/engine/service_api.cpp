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

Result<> ServiceApi::check_reach(const policy::Deployment& deployment) {
  // The project's services as they would be, with the versions that may still be at work.
  std::multimap<std::string, ReplicaSpec> specs(deployment.spec.services.begin(), deployment.spec.services.end());
  for (const ServiceStatus& status : statuses(deployment.project)) {
    const auto record = find(deployment.project, status.name);
    if (!record || deployment.spec.services.contains(status.name)) continue;
    specs.emplace(status.name, record->current.spec);
    if (record->previous) specs.emplace(status.name, record->previous->spec);
  }
  for (const auto& [name, spec] : deployment.spec.services) {
    auto reach = reach_beyond_project(spec);
    if (!reach) reach = reach_through_sharing(name, specs);
    if (reach) return forbid("service ", quote(name), ": a project's token cannot ask for ", *reach);
  }
  return {};
}

Result<policy::DeploymentReport> ServiceApi::apply(const Caller& caller, policy::Deployment deployment) {
  deployment.by_token = caller.is_confined();
  BERTH_TRY(store::check_disk(engine_.config.data_dir));
  if (deployment.by_token) BERTH_TRY(check_reach(deployment));
  for (auto& [name, spec] : deployment.spec.services) {
    spec.defaults = deployment.by_token ? Defaults::project : Defaults::trusted;
    if (deployment.by_token) spec.file_sources.clear();
    // Sharing is a dependency, whether or not the client says so.
    for (const std::string& lender : lenders_of(spec)) spec.depends_on.try_emplace(lender);
  }
  BERTH_TRY(validate(deployment));
  return deploy(deployment);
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
  const Strings keys = BERTH_TRY(begin_removal(project, name));
  BERTH_TRY(poll_until(client, [&] { return are_removed(keys); }));
  engine_.system->let_removals_finish();
  return {};
}

Result<std::map<std::string, Strings>> ServiceApi::take_down(const Client& client, const std::string& project,
                                                             const std::optional<DownRequest>& volumes) {
  const Strings owned =
      volumes ? BERTH_TRY(engine_.volumes->owned_by(project, volumes->volumes, client.caller)) : Strings{};
  BERTH_TRY(remove(client, project, {}));
  BERTH_TRY(engine_.networks.remove_unused(project));
  return volumes ? engine_.volumes->remove_unused(project, owned) : std::map<std::string, Strings>();
}

}  // namespace berth::engine
