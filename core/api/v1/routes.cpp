// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"

namespace berth::api {
namespace {

Result<> health(engine::Engine& engine, Exchange& exchange) {
  const store::StoreHealth store = engine.records.health();
  const bool well = store.problems.empty();
  Json reply =
      Json::object({{"status", well ? "ok" : "failing"}, {"version", BERTH_VERSION}, {"id", engine.identity.id()}});
  if (!store.alarms.empty()) reply.put("alarms", to_json(store.alarms));
  // They name paths and addresses, and this route takes no token.
  if (exchange.caller.role == engine::Role::admin) {
    if (!well) reply.put("problems", to_json(store.problems));
    if (!store.warnings.empty()) reply.put("warnings", to_json(store.warnings));
  }
  return exchange.reply(well ? 200 : 503, reply);
}

Result<> reload_backends(engine::Engine& engine, Exchange& exchange) {
  if (!engine.reload_backends)
    return fail(Status::unsupported, "this is a controller; reload the backends at each node's own socket");
  return exchange.reply(200, to_json(BERTH_TRY(engine.reload_backends().within("nothing was reloaded"))));
}

Result<> list_backends(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(engine.system->backends()));
}

Result<> list_nodes(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(engine.system->nodes()));
}

Result<> metrics(engine::Engine& engine, Exchange& exchange) {
  BERTH_TRY(exchange.stream("text/plain; version=0.0.4", metrics_text(engine)));
  return exchange.send_piece({});
}

Result<> events(engine::Engine& engine, Exchange& exchange) {
  const auto listener = BERTH_TRY(engine.events.listen(exchange.project()));
  BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
  for (const Deadline until_client_leaves{.cancel_fd = exchange.connection.fd()};;) {
    BERTH_TRY(until_client_leaves.wait(listener->ready.fd()));
    BERTH_TRY(exchange.send_piece(BERTH_TRY(engine.events.take(*listener))));
  }
}

Result<> create_token(engine::Engine& engine, Exchange& exchange) {
  auto token = BERTH_TRY(exchange.body_as<engine::TokenRequest>());
  const std::string secret = BERTH_TRY(engine.tokens.create(token));
  BERTH_TRY(engine.system->note({.event = "token.created",
                                 .project = token.project,
                                 .subject = cat("token ", token.id),
                                 .detail = cat(name_of(token.role), ' ', token.name)}));
  Json reply = to_json<engine::Token>(token);
  reply.put("token", secret);
  return exchange.reply(201, reply);
}

Result<> list_tokens(engine::Engine& engine, Exchange& exchange) {
  Json rows = Json::array();
  for (const engine::Token& token : engine.tokens.list()) {
    Json& row = rows.append(to_json(token));
    if (engine.trust.state_of_token(token.id) == trust::Trust::TokenState::suspended) row.put("suspended", true);
  }
  return exchange.reply(200, rows);
}

Result<> remove_token(engine::Engine& engine, Exchange& exchange) {
  BERTH_TRY(engine.tokens.remove(exchange.subject));
  return exchange.acknowledge(engine.system->note({.event = "token.removed", .subject = "token " + exchange.subject}));
}

HttpRoutes system_routes() {
  return {{"GET", "/healthz", Access::open, health},
          {"GET", "/metrics", Access::read_node, metrics},
          {"GET", "/api/backends", Access::read, list_backends},
          {"POST", "/api/backends/reload", Access::admin, reload_backends},
          {"GET", "/api/nodes", Access::read_node, list_nodes},
          {"GET", "/api/events", Access::read, events},
          {"POST", "/api/tokens", Access::admin, create_token},
          {"GET", "/api/tokens", Access::admin, list_tokens},
          {"DELETE", "/api/tokens/*", Access::admin, remove_token}};
}

HttpRoutes joined(std::initializer_list<HttpRoutes> parts) {
  HttpRoutes routes;
  for (const HttpRoutes& part : parts) routes.insert(routes.end(), part.begin(), part.end());
  return routes;
}

}  // namespace

const HttpRoutes& all_routes() {
  static const HttpRoutes routes =
      joined({system_routes(), job_log_routes(), job_routes(), image_routes(), build_routes(), volume_routes(),
              network_routes(), replica_routes(), service_routes(), cluster_routes()});
  return routes;
}

const HttpRoutes& tunnel_routes() {
  static const HttpRoutes routes =
      joined({volume_routes(), replica_routes(), job_log_routes(), job_stream_routes(), tunnel_build_routes()});
  return routes;
}

}  // namespace berth::api
