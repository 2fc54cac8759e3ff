#include "core/api/log_stream.hpp"
#include "core/api/routes.hpp"
#include "core/model/frames.hpp"
#include "core/model/requests.hpp"
#include "core/node/deployment.hpp"
#include "core/node/volumes.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

using Statuses = std::vector<ServiceStatus>;

/// Returns the project's services, or the one with this name, once `done` holds for them.
Result<Statuses> await(Node& node, Exchange& exchange, const std::string& project, const std::string& name,
                       const std::function<bool(const Statuses&)>& done) {
  for (auto pause = 2ms;; pause = std::min(pause * 2, 40ms)) {
    Statuses statuses = node.ask([&] { return node.services().statuses(project); });
    if (!name.empty()) std::erase_if(statuses, [&name](const ServiceStatus& status) { return status.name != name; });
    if (done(statuses)) return statuses;
    if (Deadline::in(pause).wait(exchange.connection().fd(), POLLRDHUP))
      return fail(Status::cancelled, "the client has gone");
  }
}

Result<ServiceRecord> find(Node& node, const std::string& project, const std::string& name) {
  return node.ask([&]() -> Result<ServiceRecord> { return BERTH_TRY(node.services().find(project, name))->record; });
}

Result<> list(Node& node, Exchange& exchange) {
  return exchange.reply(200,
                        to_json(node.ask([&] { return node.services().statuses(exchange.parameter("project")); })));
}

/// With ?wait=true, once it is no longer working towards its record.
Result<> show(Node& node, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const ServiceRecord record = BERTH_TRY(find(node, exchange.parameter("project"), exchange.subject));
  const auto done = [wait](const Statuses& it) { return !wait || it.empty() || it[0].rollout != Rollout::working; };
  const Statuses found = BERTH_TRY(await(node, exchange, record.project, record.name, done));
  return found.empty() ? fail(Status::not_found, "service ", record.name, " was removed")
                       : exchange.reply(200, to_json(found[0]));
}

Result<> deploy_for(Node& node, Exchange& exchange, Deployment deployment) {
  deployment.dry_run = BERTH_TRY(exchange.flag("dry_run"));
  deployment.remove_orphans = BERTH_TRY(exchange.flag("remove_orphans"));
  for (const auto& [name, spec] : deployment.spec.services) {
    const auto reach = exchange.caller.scope == Scope::project ? reach_beyond_project(spec) : std::nullopt;
    if (reach) return exchange.forbid(cat("service ", quote(name), ": a project's token cannot ask for ", *reach));
  }
  return exchange.reply(200, to_json(BERTH_TRY(deploy(node, deployment))));
}

Result<> put_service(Node& node, Exchange& exchange) {
  Deployment deployment{.project = exchange.project_or_default(), .whole_file = false};
  deployment.spec.services[exchange.subject] = BERTH_TRY(exchange.body_as<ServiceSpec>());
  return deploy_for(node, exchange, std::move(deployment));
}

Result<> put_project(Node& node, Exchange& exchange) {
  return deploy_for(node, exchange, {exchange.subject, BERTH_TRY(exchange.body_as<ProjectSpec>())});
}

Result<> show_project(Node& node, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  return exchange.reply(200, to_json(BERTH_TRY(await(node, exchange, exchange.subject, {}, [wait](const Statuses& all) {
                          return !wait || std::none_of(all.begin(), all.end(), [](const ServiceStatus& it) {
                            return it.rollout == Rollout::working;
                          });
                        }))));
}

/// Answers when their instances have ended. With no name it takes the whole project.
Result<> remove(Node& node, Exchange& exchange, const std::string& project, const std::string& name) {
  Strings keys;
  BERTH_TRY(node.ask([&] {
    std::vector<ServiceRecord> records;
    for (const auto& [key, service] : node.services().all()) {
      if (service.record.project != project || (!name.empty() && service.record.name != name)) continue;
      keys.push_back(key);
      records.emplace_back(service.record).removing = true;
    }
    return node.services().put(records);
  }));
  BERTH_TRY(await(node, exchange, project, name, [&](const Statuses& /*statuses*/) {
    return node.ask([&] {
      const ServiceMap& all = node.services().all();
      return std::none_of(keys.begin(), keys.end(),
                          [&all](const auto& key) { return all.contains(key) && all.at(key).record.removing; });
    });
  }));
  let_removals_finish(node);
  return exchange.reply_empty();
}

Result<> remove_service(Node& node, Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(find(node, exchange.parameter("project"), exchange.subject));
  return remove(node, exchange, record.project, record.name);
}

Result<> remove_project(Node& node, Exchange& exchange) { return remove(node, exchange, exchange.subject, {}); }

/// Answers when the replicas have stopped, or have been started or found unable to.
Result<> carry_out(Node& node, Exchange& exchange, Command what, const RestartRequest& request) {
  const ServiceRecord record = BERTH_TRY(node.ask([&]() -> Result<ServiceRecord> {
    ServiceRecord found = BERTH_TRY(node.services().find(request.project, request.workload))->record;
    BERTH_TRY(node.services().command(what, found.key(), request.replica));
    return found;
  }));
  const auto in_motion = [&](const ReplicaStatus& row) {
    if (request.replica.value_or(row.replica) != row.replica || row.state == ReplicaState::unknown) return false;
    if (what == Command::stop)
      return row.state == ReplicaState::running || row.state == ReplicaState::starting ||
             row.state == ReplicaState::stopping;
    return row.reason.empty() && row.state != ReplicaState::running;
  };
  BERTH_TRY(await(node, exchange, record.project, record.name, [&](const Statuses& it) {
    return it.empty() || std::none_of(it[0].replicas.begin(), it[0].replicas.end(), in_motion);
  }));
  return exchange.reply_empty();
}

template <Command what>
Result<> command(Node& node, Exchange& exchange) {
  return carry_out(node, exchange, what,
                   {exchange.parameter("project"), exchange.subject, BERTH_TRY(exchange.replica())});
}

Result<> maintenance_restart(Node& node, Exchange& exchange) {
  // With no body, it is the ordinary restart of a service that happens to be called this.
  if (exchange.header("content-length").empty() && exchange.header("transfer-encoding").empty()) {
    exchange.subject = "maintenance";
    return command<Command::restart>(node, exchange);
  }
  return carry_out(node, exchange, Command::restart, BERTH_TRY(exchange.body_as<RestartRequest>()));
}

Result<> logs(Node& node, Exchange& exchange) {
  const bool follow = BERTH_TRY(exchange.flag("follow"));
  const LogStart start = BERTH_TRY(log_start_of(exchange));
  const auto only = BERTH_TRY(exchange.replica());
  const ServiceRecord record = BERTH_TRY(find(node, exchange.parameter("project"), exchange.subject));
  if (only > record.policy.replicas) return fail(Status::not_found, "service ", record.name, " has no replica ", *only);
  const auto look = [&] {
    LogSources sources{.ended = true};
    const auto service = node.services().find(record.project, record.name);
    if (!service) return sources;
    std::map<int, Strings> histories;
    for (const Replica& replica : (*service)->replicas) {
      if (only.value_or(replica.replica) != replica.replica) continue;
      Strings& history = histories[replica.replica];
      history.insert(history.end(), replica.earlier.begin(), replica.earlier.end());
      history.push_back(replica.instance);
    }
    for (auto& [number, history] : histories) sources.histories.push_back(std::move(history));
    for (const ReplicaStatus& row : status_of(**service, {}, 0).replicas)
      sources.ended &= !follow || (row.state >= ReplicaState::stopped && row.state != ReplicaState::unknown);
    return sources;
  };
  BERTH_TRY(exchange.wants_frames() ? exchange.upgrade() : exchange.begin_stream("application/octet-stream"));
  BERTH_TRY(send_logs(node, exchange, start, -1, [&] { return node.ask(look); }));
  return exchange.wants_frames() ? exchange.connection().write(encode_frame(Channel::event, "{}"))
                                 : exchange.send_piece({});
}

Result<> stats(Node& node, Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(find(node, exchange.parameter("project"), exchange.subject));
  const Statuses found =
      BERTH_TRY(await(node, exchange, record.project, record.name, [](const Statuses& /*all*/) { return true; }));
  Json rows = Json::array();
  for (const ReplicaStatus& replica : found.empty() ? std::vector<ReplicaStatus>() : found[0].replicas) {
    if (replica.state != ReplicaState::running) continue;
    const auto used = call_backend(node, replica.backend, operations::stats, replica.instance, {replica.instance}, 10s);
    if (!used && contains(std::array{Status::not_found, Status::conflict}, used.error().status))
      continue;  // It has just ended.
    Json& row = rows.append(to_json(BERTH_TRY(used)));
    row.put("project", replica.project);
    row.put("name", replica.name);
    row.put("replica", replica.replica);
    row.put("instance", replica.instance);
  }
  return exchange.reply(200, rows);
}

/// For a route whose subject is a project.
auto in_own_project(Node& node, Result<> (*handler)(Node&, Exchange&)) {
  return [&node, handler](Exchange& exchange) {
    const bool foreign = exchange.caller.scope == Scope::project && exchange.caller.project != exchange.subject;
    return foreign ? exchange.forbid("this token is for another project") : handler(node, exchange);
  };
}

}  // namespace

HttpRoutes service_routes(Node& node) {
  return {{"POST", "/api/compute/maintenance/restart", Access::admin, {}, on(node, maintenance_restart)},
          {"GET", "/api/compute", Access::read, {}, on(node, list)},
          {"GET", "/api/compute/*/logs", Access::read, {"follow", "tail", "since_ms", "replica"}, on(node, logs)},
          {"POST", "/api/compute/*/stop", Access::write, {"replica"}, on(node, command<Command::stop>)},
          {"POST", "/api/compute/*/start", Access::write, {"replica"}, on(node, command<Command::start>)},
          {"POST", "/api/compute/*/restart", Access::write, {"replica"}, on(node, command<Command::restart>)},
          {"POST", "/api/compute/*/exec", Access::write, {"replica"}, on(node, exec_in_service)},
          {"POST", "/api/compute/*/attach", Access::write, {"replica", "stdin"}, on(node, attach_to_service)},
          {"GET", "/api/compute/*/stats", Access::read, {}, on(node, stats)},
          {"GET", "/api/compute/*", Access::read, {"wait"}, on(node, show)},
          {"PUT", "/api/compute/*", Access::write, {"dry_run"}, on(node, put_service)},
          {"DELETE", "/api/compute/*", Access::write, {}, on(node, remove_service)},
          {"GET", "/api/projects/*", Access::read, {"wait"}, in_own_project(node, show_project)},
          {"PUT", "/api/projects/*", Access::write, {"dry_run", "remove_orphans"}, in_own_project(node, put_project)},
          {"DELETE", "/api/projects/*", Access::write, {}, in_own_project(node, remove_project)}};
}

}  // namespace berth
