// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"
#include "core/model/protocol/error_codes.hpp"

namespace berth::api {
namespace {

Result<> list_services(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(engine.services->statuses(exchange.project())));
}

Result<> show_service(engine::Engine& engine, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const ServiceRecord record = BERTH_TRY(engine.services->find(exchange.project(), exchange.subject));
  const auto found = BERTH_TRY(engine.services->show(exchange, record.project, record.name, wait));
  if (found.empty()) return fail(Status::not_found, "service ", record.name, " was removed");
  return exchange.reply(200, to_json(found[0]));
}

Result<> show_project(engine::Engine& engine, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  return exchange.reply(200, to_json(BERTH_TRY(engine.services->show(exchange, exchange.subject, {}, wait))));
}

Result<> apply_request(engine::Engine& engine, Exchange& exchange, policy::Deployment deployment) {
  deployment.dry_run = BERTH_TRY(exchange.flag("dry_run"));
  deployment.remove_orphans = BERTH_TRY(exchange.flag("remove_orphans"));
  return exchange.reply(200, to_json(BERTH_TRY(engine.services->apply(exchange.caller, std::move(deployment)))));
}

Result<> put_service(engine::Engine& engine, Exchange& exchange) {
  policy::Deployment deployment{.project = exchange.project(), .whole_file = false};
  if (deployment.project.empty()) deployment.project = default_project;
  deployment.spec.services[exchange.subject] = BERTH_TRY(exchange.body_as<ServiceSpec>());
  return apply_request(engine, exchange, std::move(deployment));
}

Result<> put_project(engine::Engine& engine, Exchange& exchange) {
  auto spec = BERTH_TRY(exchange.body_as<ProjectSpec>());
  return apply_request(engine, exchange, {exchange.subject, std::move(spec)});
}

/// A spec may hold secrets, so of each service only its image is shown, and whether it differs from the revision
/// before.
Result<> show_history(engine::Engine& engine, Exchange& exchange) {
  const std::vector<Revision> revisions = BERTH_TRY(engine.history.of(exchange.subject));
  Json rows = Json::array();
  StringMap before;
  for (const Revision& revision : revisions) {
    Json services = Json::object();
    StringMap now;
    Strings changed;
    for (const auto& [name, service] : revision.services) {
      services.put(name, Json::object({{"image", service.spec.image}, {"digest", service.image.digest}}));
      now[name] = to_json(service).text();
      if (const auto old = before.extract(name); !old || old.mapped() != now[name]) changed.push_back(name);
    }
    for (const auto& [removed, text] : std::exchange(before, now)) changed.push_back(removed);
    Json& row = rows.append(
        Json::object({{"revision", revision.number}, {"time_ms", revision.time_ms}, {"actor", revision.actor}}));
    row.put("rollback_to", revision.rollback_to != 0 ? Json(revision.rollback_to) : Json());
    row.put("changed", to_json(changed));
    row.put("services", std::move(services));
  }
  return exchange.reply(200, rows);
}

Result<> roll_back(engine::Engine& engine, Exchange& exchange) {
  const auto revision = BERTH_TRY(exchange.count("revision"));
  const bool dry_run = BERTH_TRY(exchange.flag("dry_run"));
  return exchange.reply(
      200, to_json(BERTH_TRY(engine.services->roll_back(exchange.caller, exchange.subject, revision, dry_run))));
}

Result<> remove_service(engine::Engine& engine, Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(engine.services->find(exchange.project(), exchange.subject));
  return exchange.acknowledge(engine.services->remove(exchange, record.project, record.name));
}

Result<> remove_project(engine::Engine& engine, Exchange& exchange) {
  std::optional<DownRequest> volumes;
  if (BERTH_TRY(exchange.flag("volumes"))) volumes = BERTH_TRY(exchange.body_as<DownRequest>());
  const auto outcome = BERTH_TRY(engine.services->take_down(exchange, exchange.subject, volumes));
  return volumes ? exchange.reply(200, to_json(outcome)) : exchange.acknowledge({});
}

template <policy::Command what>
Result<> command(engine::Engine& engine, Exchange& exchange) {
  return exchange.acknowledge(engine.services->command(exchange, what, BERTH_TRY(replica_ref_of(exchange))));
}

Result<> maintenance_restart(engine::Engine& engine, Exchange& exchange) {
  // With no body, it is the ordinary restart of a service that happens to be called this.
  RestartRequest request{exchange.project(), "maintenance"};
  if (!exchange.header("content-length").empty() || !exchange.header("transfer-encoding").empty())
    request = BERTH_TRY(exchange.body_as<RestartRequest>());
  return exchange.acknowledge(engine.services->command(exchange, policy::Command::restart,
                                                       {request.project, request.workload, request.replica}));
}

/// An error's text can hold a node's paths and addresses, so only its existence is told.
Result<> instance_status(engine::Engine& engine, Exchange& exchange) {
  const ReplicaStatus row = BERTH_TRY(engine.services->find_instance(exchange.project(), exchange.subject));
  using enum ReplicaState;
  const bool has_error = contains(std::array{failed, lost, unknown}, row.state) || row.health == Health::unhealthy ||
                         (contains(std::array{pending, restarting}, row.state) && row.blocked);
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

template <policy::Command what>
Result<> instance_command(engine::Engine& engine, Exchange& exchange) {
  engine::ServiceApi& services = *engine.services;
  const ReplicaStatus row = BERTH_TRY(services.find_instance(exchange.project(), exchange.subject));
  return exchange.acknowledge(what == policy::Command::unload
                                  ? services.unload(exchange, row)
                                  : services.command(exchange, what, {row.project, row.name, row.replica}));
}

/// For a route whose subject is a project.
template <auto handle>
Result<> in_own_project(engine::Engine& engine, Exchange& exchange) {
  const bool foreign = exchange.caller.is_confined() && exchange.caller.project != exchange.subject;
  return foreign ? forbid("this token is for another project") : handle(engine, exchange);
}

}  // namespace

HttpRoutes service_routes() {
  return {{"GET", "/api/instances/*", Access::read, instance_status},
          {"POST", "/api/instances/*/start", Access::write, instance_command<policy::Command::start>},
          {"POST", "/api/instances/*/stop", Access::write, instance_command<policy::Command::stop>},
          {"POST", "/api/instances/*/unload", Access::write, instance_command<policy::Command::unload>},
          {"POST", "/api/compute/maintenance/restart", Access::admin, maintenance_restart},
          {"GET", "/api/compute", Access::read, list_services},
          {"POST", "/api/compute/*/stop", Access::write, command<policy::Command::stop>, {"replica"}},
          {"POST", "/api/compute/*/start", Access::write, command<policy::Command::start>, {"replica"}},
          {"POST", "/api/compute/*/restart", Access::write, command<policy::Command::restart>, {"replica"}},
          {"GET", "/api/compute/*", Access::read, show_service, {"wait"}},
          {"PUT", "/api/compute/*", Access::write, put_service, {"dry_run"}},
          {"DELETE", "/api/compute/*", Access::write, remove_service},
          {"GET", "/api/projects/*/history", Access::read, in_own_project<show_history>},
          {"POST", "/api/projects/*/rollback", Access::write, in_own_project<roll_back>, {"revision", "dry_run"}},
          {"GET", "/api/projects/*", Access::read, in_own_project<show_project>, {"wait"}},
          {"PUT", "/api/projects/*", Access::write, in_own_project<put_project>, {"dry_run", "remove_orphans"}},
          {"DELETE", "/api/projects/*", Access::write, in_own_project<remove_project>, {"volumes"}}};
}

}  // namespace berth::api
