// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"
#include "core/build/context/conversation.hpp"

namespace berth::api {
namespace {

Result<BuildRequest> read_build_request(Exchange& exchange) {
  if (!exchange.is_duplex()) return invalid("a build needs the header Upgrade: ", frame_protocol);
  return exchange.body_as<BuildRequest>();
}

/// Whatever the cause, since a client cannot take a build up again.
Result<> end_build(Exchange& exchange, const Result<>& outcome) {
  return outcome ? outcome : exchange.end_output(error_body(outcome.error()));
}

Result<> build_image(engine::Engine& engine, Exchange& exchange) {
  build::RemoteRequester requester(exchange.connection);
  BuildRequest request = BERTH_TRY(read_build_request(exchange));
  engine::BuildOrder order{exchange, exchange.project(), std::move(request), requester};
  BERTH_TRY(engine.builds->admit(exchange.caller, order.project, order.request));
  BERTH_TRY(exchange.upgrade());
  const auto result = engine.builds->build(order);
  return end_build(exchange, result ? requester.conclude(*result) : result.error());
}

Result<> build_for_controller(engine::Engine& engine, Exchange& exchange) {
  const BuildRequest request = BERTH_TRY(read_build_request(exchange));
  BERTH_TRY(exchange.upgrade());
  return end_build(exchange, engine.builds->build_for_controller(exchange, exchange.project(), request));
}

Result<> show_build_cache(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(BERTH_TRY(engine.builds->cache_use())));
}

Result<> prune_build_cache(engine::Engine& engine, Exchange& exchange) {
  const auto unused_ms = BERTH_TRY(exchange.count("unused_for_ms"));
  const auto kept_bytes = BERTH_TRY(exchange.count("keep_bytes"));
  const int64_t before_ms = unused_ms.value_or(0) > 0  ? now_ms() - *unused_ms
                            : kept_bytes && !unused_ms ? 0
                                                       : INT64_MAX;
  return exchange.reply(200, to_json(BERTH_TRY(engine.builds->prune_cache(before_ms, kept_bytes.value_or(INT64_MAX)))));
}

HttpRoutes with_cache_routes(HttpRoute build) {
  return {std::move(build),
          {"GET", "/api/builds/cache", Access::read_node, show_build_cache},
          {"DELETE", "/api/builds/cache", Access::admin, prune_build_cache, {"unused_for_ms", "keep_bytes"}}};
}

}  // namespace

HttpRoutes build_routes() { return with_cache_routes({"POST", "/api/builds", Access::write, build_image}); }

HttpRoutes tunnel_build_routes() {
  return with_cache_routes({"POST", "/api/builds", Access::write, build_for_controller});
}

}  // namespace berth::api
