// What a node's API does for a controller's signed calls.
#include "core/api/node/node_daemon.hpp"
#include "core/api/resource_routes.hpp"
#include "core/log/log.hpp"
#include "core/model/frames.hpp"

namespace berth {

// Nothing here starts or stops work, which takes a decision.
NodeDaemon::NodeDaemon(Node& node, Member& member)
    : node_(node), member_(member), tunnel_routes_(volume_routes(*this)) {
  tunnel_routes_.push_back(
      {"POST", "/api/jobs/*/streams", Access::write, {}, std::bind_front(&NodeDaemon::serve_job_streams, this)});
  for (const HttpRoutes& routes : {service_routes(*this), job_routes(*this)}) {
    for (const HttpRoute& route : routes) {
      const bool is_stream = contains(Strings{"logs", "exec", "attach", "stats"}, base_name(route.pattern));
      if (is_stream) tunnel_routes_.push_back(route);
    }
  }
}

void NodeDaemon::serve_tunnel(Connection& connection, const TunnelRequest& request) {
  const auto caller = parse_as<Caller>(request.caller.text);
  connection.unread(request.head);
  serve_request(connection, tunnel_routes_,
                [&caller](const Exchange& /*exchange*/) { return caller ? std::optional(*caller) : std::nullopt; });
}

Result<> NodeDaemon::serve_job_streams(Exchange& exchange) {
  const Feed feed = BERTH_TRY(watch_named_job(*this, exchange));
  const auto streams = node_.ask([&] { return member_.runtime().take_streams(feed->latest().id); });
  BERTH_TRY(exchange.upgrade());
  BERTH_TRY(attend(exchange, streams.get(), *feed));
  return exchange.connection().write(encode_frame(Channel::event, "{}"));
}

Result<Json> NodeDaemon::administer(AdminAction action, const std::function<Result<NodeConfig>()>& reread) {
  if (action == AdminAction::prune) {
    let_removals_finish();
    const Pruned pruned = BERTH_TRY(images().prune(true));
    node_.loop().post([this] { member_.agent().changed(); });
    return to_json(pruned);
  }
  if (action == AdminAction::reload) {
    const NodeConfig config = BERTH_TRY(reread());
    log::set_level(config.log_level);
    trust().configure(config.trust);
    node_.ask([&] {
      member_.set_controllers(config.cluster.controllers);
      node_.name().labels = config.labels;
      member_.agent().changed();
      return true;
    });
    log::info("reloaded labels, trust, cluster.controllers and log_level; other keys take a restart");
  }
  Json status = nodes().at(0);
  status.put("backends", backends());
  status.put("instances", node_.ask([this] { return node_.instances().unended().size(); }));
  status.put("images", images().list().size());
  return status;
}

}  // namespace berth
