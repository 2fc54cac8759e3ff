#include "core/api/routes.hpp"

namespace berth {

HttpRoutes node_routes(Node& node) {
  const auto health = [](Exchange& exchange) {
    return exchange.reply(200, Json::object({{"status", "ok"}, {"version", BERTH_VERSION}}));
  };
  const auto backends = [&node](Exchange& exchange) {
    return exchange.reply(200, to_json(node.ask([&node] { return node.registry().statuses(); })));
  };
  HttpRoutes routes{{"GET", "/healthz", {}, health}, {"GET", "/api/backends", {}, backends}};
  for (const HttpRoutes& more : {job_routes(node), image_routes(node)})
    routes.insert(routes.end(), more.begin(), more.end());
  return routes;
}

}  // namespace berth
