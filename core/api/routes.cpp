#include "core/api/routes.hpp"

#include "core/api/resource_routes.hpp"

namespace berth {
namespace {

Result<> health(Daemon& daemon, Exchange& exchange) {
  return exchange.reply(200,
                        Json::object({{"status", "ok"}, {"version", BERTH_VERSION}, {"id", daemon.identity().id()}}));
}

Result<> backends(Daemon& daemon, Exchange& exchange) { return exchange.reply(200, daemon.backends()); }

Result<> nodes(Daemon& daemon, Exchange& exchange) { return exchange.reply(200, daemon.nodes()); }

Result<> metrics(Daemon& daemon, Exchange& exchange) {
  const std::string text = metrics_text(daemon);
  BERTH_TRY(exchange.begin_stream("text/plain; version=0.0.4"));
  BERTH_TRY(exchange.send_piece(text));
  return exchange.send_piece({});
}

Result<> events(Daemon& daemon, Exchange& exchange) {
  const auto listener = BERTH_TRY(daemon.events().listen(exchange.parameter("project")));
  BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
  for (const Deadline until_client_leaves{.cancel_fd = exchange.connection().fd()};;) {
    BERTH_TRY(until_client_leaves.wait(listener->ready.fd()));
    BERTH_TRY(exchange.send_piece(BERTH_TRY(daemon.events().take(*listener))));
  }
}

HttpRoutes token_routes(Tokens& tokens) {
  const auto create = [&tokens](Exchange& exchange) -> Result<> {
    auto token = BERTH_TRY(exchange.body_as<Token>());
    const std::string secret = BERTH_TRY(tokens.create(token));
    Json reply = to_json(token);
    reply.put("token", secret);
    return exchange.reply(201, reply);
  };
  const auto remove = [&tokens](Exchange& exchange) -> Result<> {
    BERTH_TRY(tokens.remove(exchange.subject));
    return exchange.reply_empty();
  };
  return {{"POST", "/api/tokens", Access::admin, {}, create},
          {"GET",
           "/api/tokens",
           Access::admin,
           {},
           [&tokens](Exchange& it) { return it.reply(200, to_json(tokens.list())); }},
          {"DELETE", "/api/tokens/*", Access::admin, {}, remove}};
}

}  // namespace

HttpRoutes daemon_routes(Daemon& daemon, Tokens& tokens, Controller* controller) {
  HttpRoutes routes{{"GET", "/healthz", Access::open, {}, on(daemon, health)},
                    {"GET", "/metrics", Access::read_node, {}, on(daemon, metrics)},
                    {"GET", "/api/backends", Access::read, {}, on(daemon, backends)},
                    {"GET", "/api/nodes", Access::read_node, {}, on(daemon, nodes)},
                    {"GET", "/api/events", Access::read, {}, on(daemon, events)}};
  for (const HttpRoutes& more :
       {job_routes(daemon), image_routes(daemon), volume_routes(daemon), network_routes(daemon), service_routes(daemon),
        token_routes(tokens), cluster_routes(controller)}) {
    routes.insert(routes.end(), more.begin(), more.end());
  }
  return routes;
}

}  // namespace berth
