// SPDX-License-Identifier: Apache-2.0
// The routes that only a controller answers, and `sweep`, which a node answers for itself too.

#include "core/api/v1/routes.hpp"

namespace berth::api {
namespace {

Result<> reply_with_node(engine::Engine& engine, Exchange& exchange, int status, const std::string& id) {
  for (const NodeStatus& row : engine.system->nodes()) {
    if (row.id == id) return exchange.reply(status, to_json(row));
  }
  return fail(Status::not_found, "node ", id, " has been removed");
}

Result<> add_node(engine::Engine& engine, Exchange& exchange) {
  return reply_with_node(engine, exchange, 201,
                         BERTH_TRY(engine.cluster->add_node(BERTH_TRY(exchange.body_as<PeerConfig>()))));
}

Result<> refresh_nodes(engine::Engine& engine, Exchange& exchange) {
  engine.cluster->refresh_nodes();
  return exchange.reply(200, to_json(engine.system->nodes()));
}

Result<> change_node(engine::Engine& engine, Exchange& exchange) {
  const auto change = BERTH_TRY(exchange.body_as<NodeChange>());
  return reply_with_node(engine, exchange, 200, BERTH_TRY(engine.cluster->change_node(exchange.subject, change)));
}

Result<> remove_node(engine::Engine& engine, Exchange& exchange) {
  return exchange.acknowledge(engine.cluster->remove_node(exchange.subject, BERTH_TRY(exchange.flag("force"))));
}

Result<> sweep_node(engine::Engine& engine, Exchange& exchange) {
  const size_t unloading = engine.cluster ? BERTH_TRY(engine.cluster->sweep_node(exchange.subject)) : 0;
  const size_t removed = BERTH_TRY(engine.system->remove_strays(exchange.subject));
  return exchange.reply(200, Json::object({{"unloading", unloading}, {"removed", removed}}));
}

Result<> administer_node(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<rpc::AdminRequest>());
  return exchange.reply(200, to_json(BERTH_TRY(engine.cluster->administer_node(exchange.subject, request.action))));
}

Result<> list_audit(engine::Engine& engine, Exchange& exchange) {
  constexpr int64_t longest_page = 10'000;
  const int64_t limit = std::min(BERTH_TRY(exchange.count("limit")).value_or(longest_page), longest_page);
  return exchange.reply(200,
                        to_json(BERTH_TRY(engine.cluster->audit_entries(BERTH_TRY(exchange.count("from")), limit))));
}

Result<> verify_audit(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(
      200, to_json(BERTH_TRY(engine.cluster->verify_audit(BERTH_TRY(exchange.count("since")).value_or(1)))));
}

template <auto handle>
Result<> on_controller(engine::Engine& engine, Exchange& exchange) {
  if (!engine.cluster) return fail(Status::unsupported, "this is a node, and only a controller can do that");
  return handle(engine, exchange);
}

}  // namespace

HttpRoutes cluster_routes() {
  return {{"POST", "/api/nodes", Access::admin, on_controller<add_node>},
          {"POST", "/api/nodes/refresh", Access::admin, on_controller<refresh_nodes>},
          {"POST", "/api/nodes/*/admin", Access::admin, on_controller<administer_node>},
          {"POST", "/api/nodes/*/sweep", Access::admin, sweep_node},
          {"PATCH", "/api/nodes/*", Access::admin, on_controller<change_node>},
          {"DELETE", "/api/nodes/*", Access::admin, on_controller<remove_node>, {"force"}},
          {"GET", "/api/audit", Access::read_node, on_controller<list_audit>, {"from", "limit"}},
          {"GET", "/api/audit/verify", Access::read_node, on_controller<verify_audit>, {"since"}}};
}

}  // namespace berth::api
