#include "core/api/routes.hpp"

#include <thread>

namespace berth {
namespace {

using namespace std::chrono_literals;

Result<> health(Node& /*node*/, Exchange& exchange) {
  return exchange.reply(200, Json::object({{"status", "ok"}, {"version", BERTH_VERSION}}));
}

Result<> backends(Node& node, Exchange& exchange) {
  return exchange.reply(200, to_json(node.ask([&node] { return node.registry().statuses(); })));
}

Result<> nodes(Node& node, Exchange& exchange) {
  Json self = Json::object({{"id", node.id()}, {"alive", true}, {"capacity", to_json(node.services().capacity())}});
  self.put("address", node.config().listen ? node.config().listen->text() : "");
  Json& ready = self.put("backends", Json::array());
  for (const BackendStatus& backend : node.ask([&node] { return node.registry().statuses(); })) {
    if (backend.state == BackendState::ready) ready.append(backend.name);
  }
  return exchange.reply(200, to_json(std::vector<RawJson>{{self.text()}}));
}

Result<> metrics(Node& node, Exchange& exchange) {
  const std::string text = node.ask([&node] { return metrics_text(node); });
  BERTH_TRY(exchange.begin_stream("text/plain; version=0.0.4"));
  BERTH_TRY(exchange.send_piece(text));
  return exchange.send_piece({});
}

Result<> events(Node& node, Exchange& exchange) {
  const auto listener = BERTH_TRY(node.parts().events.listen(exchange.parameter("project")));
  BERTH_TRY(exchange.begin_stream("application/x-ndjson"));
  for (const Deadline until_client_leaves{.cancel_fd = exchange.connection().fd()};;) {
    BERTH_TRY(until_client_leaves.wait(listener->ready.fd()));
    BERTH_TRY(exchange.send_piece(BERTH_TRY(node.parts().events.take(*listener))));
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

void let_removals_finish(Node& node) {
  const Deadline patience = Deadline::in(2s);
  while (node.ask([&node] { return node.instances().removals(); }) > 0 && !patience.passed())
    std::this_thread::sleep_for(2ms);
}

HttpRoutes node_routes(Node& node, Tokens& tokens) {
  HttpRoutes routes{{"GET", "/healthz", Access::open, {}, on(node, health)},
                    {"GET", "/metrics", Access::read_node, {}, on(node, metrics)},
                    {"GET", "/api/backends", Access::read, {}, on(node, backends)},
                    {"GET", "/api/nodes", Access::read_node, {}, on(node, nodes)},
                    {"GET", "/api/events", Access::read, {}, on(node, events)}};
  // Volumes come before services, whose names would match theirs.
  for (const HttpRoutes& more :
       {job_routes(node), image_routes(node), volume_routes(node), service_routes(node), token_routes(tokens)}) {
    routes.insert(routes.end(), more.begin(), more.end());
  }
  return routes;
}

}  // namespace berth
