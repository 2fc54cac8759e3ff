// The routes that only a controller answers.
#include "core/api/routes.hpp"
#include "core/cluster/controller.hpp"

namespace berth {
namespace {

struct NodeChange {
  std::optional<Tier> tier;
  std::optional<bool> draining;

  void fields(auto& field) {
    field.optional("tier", tier);
    field.optional("draining", draining);
  }
};

Result<> reply_with_node(Controller& controller, Exchange& exchange, int status, const std::string& id) {
  for (const Json& row : controller.ask([&] { return controller.plane().targets.list(); })) {
    if (row["id"].string() == id) return exchange.reply(status, row);
  }
  return fail(Status::not_found, "node ", id, " has been removed");
}

Result<> add_node(Controller& controller, Exchange& exchange) {
  auto peer = BERTH_TRY(exchange.body_as<PeerConfig>());
  peer.address = BERTH_TRY(parse_peer_address(peer.address));
  if (!peer.key.empty()) BERTH_TRY(check_public_key(peer.key));
  const std::string id = BERTH_TRY(
      controller.await<Result<std::string>>([&](const auto& done) { controller.plane().targets.add(peer, done); }));
  return reply_with_node(controller, exchange, 201, id);
}

void refresh_all(Controller& controller) {
  controller.await<bool>([&](const auto& done) { controller.plane().targets.refresh([done] { done(true); }); });
}

Result<> refresh(Controller& controller, Exchange& exchange) {
  refresh_all(controller);
  return exchange.reply(200, controller.ask([&] { return controller.plane().targets.list(); }));
}

Result<> change_node(Controller& controller, Exchange& exchange) {
  const auto change = BERTH_TRY(exchange.body_as<NodeChange>());
  const std::string id = BERTH_TRY(controller.ask([&]() -> Result<std::string> {
    Targets& targets = controller.plane().targets;
    std::string found = BERTH_TRY(targets.find(exchange.subject))->id;
    if (change.tier) BERTH_TRY(targets.set_tier(found, *change.tier));
    if (change.draining) BERTH_TRY(targets.drain(found, *change.draining));
    return found;
  }));
  return reply_with_node(controller, exchange, 200, id);
}

Result<> remove_node(Controller& controller, Exchange& exchange) {
  const bool force = BERTH_TRY(exchange.flag("force"));
  BERTH_TRY(controller.ask([&]() -> Result<> {
    const std::string id = BERTH_TRY(controller.plane().targets.find(exchange.subject))->id;
    if (controller.lodgers().contains(id))
      return fail(Status::conflict, "take ", id, " out of the controller's file first");
    return controller.plane().remove_node(id, force);
  }));
  return exchange.reply_empty();
}

Result<> sweep_node(Controller& controller, Exchange& exchange) {
  const size_t count = BERTH_TRY(controller.ask([&]() -> Result<size_t> {
    return controller.plane().sweep(BERTH_TRY(controller.plane().targets.find(exchange.subject))->id);
  }));
  return exchange.reply(200, Json::object({{"unloading", count}}));
}

Result<> administer_node(Controller& controller, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<AdminRequest>());
  AuditEvent event{.event = cat("node.", name_of(request.action))};
  const std::string decision = BERTH_TRY(controller.ask([&]() -> Result<std::string> {
    const Target* target = BERTH_TRY(controller.plane().targets.find(exchange.subject));
    if (target->origin == Origin::agentless)
      return invalid(target->id, " is agentless, so it has no daemon to administer");
    event.node = target->id;
    return request.action == AdminAction::status ? "" : controller.plane().record(event);
  }));
  return exchange.reply(200, BERTH_TRY(controller.call_node(event.node, {methods::admin, decision, to_json(request)})));
}

Result<> list_audit(Controller& controller, Exchange& exchange) {
  constexpr int64_t longest_page = 10'000;
  const int64_t limit = std::min(BERTH_TRY(exchange.count("limit")).value_or(longest_page), longest_page);
  const int64_t last = controller.ask([&] { return controller.plane().state.head().index; });
  const int64_t from = BERTH_TRY(exchange.count("from")).value_or(last - limit + 1);
  return exchange.reply(200, to_json(BERTH_TRY(read_entries(controller.store(), from, limit))));
}

Result<> verify_audit(Controller& controller, Exchange& exchange) {
  const int64_t since = BERTH_TRY(exchange.count("since")).value_or(1);
  refresh_all(controller);
  const auto heads = controller.ask([&] { return controller.plane().targets.heads(); });
  const Strings& keys = controller.plane().state.env.controller_keys;
  return exchange.reply(200, to_json(BERTH_TRY(verify_chain(controller.store(), keys, heads, since))));
}

}  // namespace

HttpRoutes cluster_routes(Controller* controller) {
  const auto by = [controller](Result<> (*handler)(Controller&, Exchange&)) {
    return [controller, handler](Exchange& exchange) -> Result<> {
      if (controller == nullptr) return fail(Status::unsupported, "this is a node, and only a controller can do that");
      return handler(*controller, exchange);
    };
  };
  return {{"POST", "/api/nodes", Access::admin, {}, by(add_node)},
          {"POST", "/api/nodes/refresh", Access::admin, {}, by(refresh)},
          {"POST", "/api/nodes/*/admin", Access::admin, {}, by(administer_node)},
          {"POST", "/api/nodes/*/sweep", Access::admin, {}, by(sweep_node)},
          {"PATCH", "/api/nodes/*", Access::admin, {}, by(change_node)},
          {"DELETE", "/api/nodes/*", Access::admin, {"force"}, by(remove_node)},
          {"GET", "/api/audit", Access::read_node, {"from", "limit"}, by(list_audit)},
          {"GET", "/api/audit/verify", Access::read_node, {"since"}, by(verify_audit)}};
}

}  // namespace berth
