#include "core/api/resource_routes.hpp"
#include "core/store/disk.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

using Statuses = std::vector<ServiceStatus>;

/// Longer each time.
Result<> wait_a_little(Exchange& exchange, std::chrono::milliseconds& pause) {
  const Deadline until = Deadline::in(std::exchange(pause, std::min(pause * 2, 40ms)));
  return until.wait(exchange.connection().fd(), POLLRDHUP) ? fail(Status::cancelled, "the client has gone")
                                                           : Result<>();
}

/// Returns the project's services, or the one with this name, once `done` holds for them.
Result<Statuses> await(Daemon& daemon, Exchange& exchange, const std::string& project, const std::string& name,
                       const std::function<bool(const Statuses&)>& done) {
  for (auto pause = 2ms;;) {
    Statuses statuses = daemon.statuses(project);
    if (!name.empty()) std::erase_if(statuses, [&name](const ServiceStatus& status) { return status.name != name; });
    if (done(statuses)) return statuses;
    BERTH_TRY(wait_a_little(exchange, pause));
  }
}

Result<> list_services(Daemon& daemon, Exchange& exchange) {
  return exchange.reply(200, to_json(daemon.statuses(exchange.parameter("project"))));
}

/// With ?wait=true, once it is no longer working towards its record.
Result<> show_service(Daemon& daemon, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const ServiceRecord record = BERTH_TRY(daemon.find_service(exchange.parameter("project"), exchange.subject));
  const auto done = [wait](const Statuses& it) { return !wait || it.empty() || it[0].rollout != Rollout::working; };
  const Statuses found = BERTH_TRY(await(daemon, exchange, record.project, record.name, done));
  return found.empty() ? fail(Status::not_found, "service ", record.name, " was removed")
                       : exchange.reply(200, to_json(found[0]));
}

/// The project's services as they would be, with the versions that may still be at work.
std::multimap<std::string, ReplicaSpec> specs_after(Daemon& daemon, const Deployment& deployment) {
  std::multimap<std::string, ReplicaSpec> specs(deployment.spec.services.begin(), deployment.spec.services.end());
  for (const ServiceStatus& status : daemon.statuses(deployment.project)) {
    const auto record = daemon.find_service(deployment.project, status.name);
    if (!record || deployment.spec.services.contains(status.name)) continue;
    specs.emplace(status.name, record->current.spec);
    if (record->previous) specs.emplace(status.name, record->previous->spec);
  }
  return specs;
}

/// The first thing in it that a project's token may not ask for, if any.
std::optional<std::string> overreach(Daemon& daemon, const Deployment& deployment) {
  const auto specs = specs_after(daemon, deployment);
  for (const auto& [name, spec] : deployment.spec.services) {
    auto reach = reach_beyond_project(spec);
    if (!reach) reach = reach_through_sharing(name, specs);
    if (reach) return cat("service ", quote(name), ": a project's token cannot ask for ", *reach);
  }
  return std::nullopt;
}

Result<> deploy_for(Daemon& daemon, Exchange& exchange, Deployment deployment) {
  deployment.dry_run = BERTH_TRY(exchange.flag("dry_run"));
  deployment.remove_orphans = BERTH_TRY(exchange.flag("remove_orphans"));
  deployment.by_token = exchange.caller.scope == Scope::project;
  BERTH_TRY(check_disk(daemon.config().data_dir));
  if (const auto refusal = deployment.by_token ? overreach(daemon, deployment) : std::nullopt)
    return exchange.forbid(*refusal);
  for (auto& [name, spec] : deployment.spec.services) {
    spec.defaults = deployment.by_token ? Defaults::project : Defaults::trusted;
    if (deployment.by_token) spec.file_sources.clear();
    // Sharing is a dependency, whether or not the client says so.
    for (const std::string& lender : lenders_of(spec)) spec.depends_on.try_emplace(lender);
  }
  return exchange.reply(200, to_json(BERTH_TRY(daemon.deploy(deployment))));
}

Result<> put_service(Daemon& daemon, Exchange& exchange) {
  Deployment deployment{.project = exchange.project_or_default(), .whole_file = false};
  deployment.spec.services[exchange.subject] = BERTH_TRY(exchange.body_as<ServiceSpec>());
  return deploy_for(daemon, exchange, std::move(deployment));
}

Result<> put_project(Daemon& daemon, Exchange& exchange) {
  auto spec = BERTH_TRY(exchange.body_as<ProjectSpec>());
  return deploy_for(daemon, exchange, {exchange.subject, std::move(spec)});
}

Result<> show_project(Daemon& daemon, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  return exchange.reply(
      200, to_json(BERTH_TRY(await(daemon, exchange, exchange.subject, {}, [wait](const Statuses& all) {
        return !wait || std::none_of(all.begin(), all.end(),
                                     [](const ServiceStatus& it) { return it.rollout == Rollout::working; });
      }))));
}

/// Returns when their instances have ended. With no name it takes the whole project.
Result<> remove(Daemon& daemon, Exchange& exchange, const std::string& project, const std::string& name) {
  const Strings keys = BERTH_TRY(daemon.begin_removal(project, name));
  for (auto pause = 2ms; !BERTH_TRY(daemon.are_removed(keys));) BERTH_TRY(wait_a_little(exchange, pause));
  daemon.let_removals_finish();
  return {};
}

Result<> remove_service(Daemon& daemon, Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(daemon.find_service(exchange.parameter("project"), exchange.subject));
  BERTH_TRY(remove(daemon, exchange, record.project, record.name));
  return exchange.reply_empty();
}

Result<> remove_project(Daemon& daemon, Exchange& exchange) {
  return take_down(daemon, exchange, [&] { return remove(daemon, exchange, exchange.subject, {}); });
}

/// Answers when the replicas have stopped, or have been started or found unable to.
Result<> carry_out(Daemon& daemon, Exchange& exchange, Command what, const RestartRequest& request) {
  const ServiceRecord record = BERTH_TRY(daemon.find_service(request.project, request.workload));
  BERTH_TRY(daemon.command(what, record, request.replica));
  const auto in_motion = [&](const ReplicaStatus& row) {
    if (request.replica.value_or(row.replica) != row.replica || row.state == ReplicaState::unknown) return false;
    if (what == Command::stop)
      return row.state == ReplicaState::running || row.state == ReplicaState::starting ||
             row.state == ReplicaState::stopping;
    return row.reason.empty() && row.state != ReplicaState::running;
  };
  BERTH_TRY(await(daemon, exchange, record.project, record.name, [&](const Statuses& it) {
    return it.empty() || std::none_of(it[0].replicas.begin(), it[0].replicas.end(), in_motion);
  }));
  return exchange.reply_empty();
}

template <Command what>
Result<> command(Daemon& daemon, Exchange& exchange) {
  const auto replica = BERTH_TRY(exchange.replica());
  return carry_out(daemon, exchange, what, {exchange.parameter("project"), exchange.subject, replica});
}

Result<> maintenance_restart(Daemon& daemon, Exchange& exchange) {
  // With no body, it is the ordinary restart of a service that happens to be called this.
  if (exchange.header("content-length").empty() && exchange.header("transfer-encoding").empty()) {
    exchange.subject = "maintenance";
    return command<Command::restart>(daemon, exchange);
  }
  return carry_out(daemon, exchange, Command::restart, BERTH_TRY(exchange.body_as<RestartRequest>()));
}

/// The row of the instance that the path names, by its id or its decision's, or any start of one.
Result<ReplicaStatus> find_instance(Daemon& daemon, const Exchange& exchange) {
  std::vector<ReplicaStatus> found;
  for (ServiceStatus& service : daemon.statuses(exchange.parameter("project"))) {
    for (ReplicaStatus& row : service.replicas) {
      if (row.instance.starts_with(exchange.subject) || row.decision.starts_with(exchange.subject) ||
          row.container.starts_with(exchange.subject))
        found.push_back(std::move(row));
    }
  }
  if (found.empty())
    return fail(Status::not_found, "there is no instance ", quote(exchange.subject), "; see `berth ps --json`");
  if (found.size() > 1)
    return invalid("several instances begin with ", quote(exchange.subject), "; give more of the id");
  return found.front();
}

/// An error's text can hold a node's paths and addresses, so only its existence is told.
Result<> instance_status(Daemon& daemon, Exchange& exchange) {
  const ReplicaStatus row = BERTH_TRY(find_instance(daemon, exchange));
  using enum ReplicaState;
  const bool has_error = contains(std::array{failed, lost, unknown}, row.state) || row.health == Health::unhealthy ||
                         (contains(std::array{pending, restarting}, row.state) && !row.reason.empty());
  return exchange.reply(200, Json::object({{"instance", row.instance},
                                           {"decision", row.decision},
                                           {"project", row.project},
                                           {"name", row.name},
                                           {"replica", row.replica},
                                           {"node", row.node},
                                           {"state", name_of(row.state)},
                                           {"restarts", row.restarts},
                                           {"reschedules", row.reschedules},
                                           {"has_error", has_error}}));
}

template <Command what>
Result<> instance_command(Daemon& daemon, Exchange& exchange) {
  const ReplicaStatus row = BERTH_TRY(find_instance(daemon, exchange));
  if (what != Command::unload) return carry_out(daemon, exchange, what, {row.project, row.name, row.replica});
  BERTH_TRY(daemon.command(what, BERTH_TRY(daemon.find_service(row.project, row.name)), row.replica));
  const auto remains = [&row](const ReplicaStatus& it) {
    return it.instance == row.instance && it.decision == row.decision && it.state != ReplicaState::unknown &&
           it.state != ReplicaState::lost;
  };
  BERTH_TRY(await(daemon, exchange, row.project, row.name, [&](const Statuses& it) {
    return it.empty() || std::none_of(it[0].replicas.begin(), it[0].replicas.end(), remains);
  }));
  return exchange.reply_empty();
}

/// For a route whose subject is a project.
auto in_own_project(Daemon& daemon, Result<> (*handler)(Daemon&, Exchange&)) {
  return [&daemon, handler](Exchange& exchange) {
    const bool foreign = exchange.caller.scope == Scope::project && exchange.caller.project != exchange.subject;
    return foreign ? exchange.forbid("this token is for another project") : handler(daemon, exchange);
  };
}

}  // namespace

HttpRoutes service_routes(Daemon& daemon) {
  return {{"GET", "/api/instances/*", Access::read, {}, on(daemon, instance_status)},
          {"POST", "/api/instances/*/start", Access::write, {}, on(daemon, instance_command<Command::start>)},
          {"POST", "/api/instances/*/stop", Access::write, {}, on(daemon, instance_command<Command::stop>)},
          {"POST", "/api/instances/*/unload", Access::write, {}, on(daemon, instance_command<Command::unload>)},
          {"POST", "/api/compute/maintenance/restart", Access::admin, {}, on(daemon, maintenance_restart)},
          {"GET", "/api/compute", Access::read, {}, on(daemon, list_services)},
          {"GET",
           "/api/compute/*/logs",
           Access::read,
           {"follow", "tail", "since_ms", "replica"},
           on(daemon, &Daemon::serve_logs)},
          {"POST", "/api/compute/*/stop", Access::write, {"replica"}, on(daemon, command<Command::stop>)},
          {"POST", "/api/compute/*/start", Access::write, {"replica"}, on(daemon, command<Command::start>)},
          {"POST", "/api/compute/*/restart", Access::write, {"replica"}, on(daemon, command<Command::restart>)},
          {"POST", "/api/compute/*/exec", Access::write, {"replica"}, on(daemon, &Daemon::serve_exec)},
          {"POST", "/api/compute/*/attach", Access::write, {"replica", "stdin"}, on(daemon, &Daemon::serve_attach)},
          {"GET", "/api/compute/*/stats", Access::read, {}, on(daemon, &Daemon::serve_stats)},
          {"GET", "/api/compute/*", Access::read, {"wait"}, on(daemon, show_service)},
          {"PUT", "/api/compute/*", Access::write, {"dry_run"}, on(daemon, put_service)},
          {"DELETE", "/api/compute/*", Access::write, {}, on(daemon, remove_service)},
          {"GET", "/api/projects/*", Access::read, {"wait"}, in_own_project(daemon, show_project)},
          {"PUT", "/api/projects/*", Access::write, {"dry_run", "remove_orphans"}, in_own_project(daemon, put_project)},
          {"DELETE", "/api/projects/*", Access::write, {"volumes"}, in_own_project(daemon, remove_project)}};
}

}  // namespace berth
