// SPDX-License-Identifier: Apache-2.0
#include "hosts/daemon/served_node.hpp"

#include "core/api/v1/routes.hpp"
#include "core/node/engine/node_engine.hpp"

namespace berth {

Result<> ServedNode::start(const node::NodeProcess& process, const std::optional<rpc::SharedServices>& shared) {
  BERTH_TRY(node.start(process, shared));
  engine = node::make_node_engine(node, member.emplace(node));
  return member->recover();
}

void ServedNode::serve_tunnel(Connection& connection, const rpc::TunnelRequest& request) {
  const auto caller = parse_as<engine::Caller>(request.caller.text);
  connection.unread(request.head);
  api::serve_request(connection, *engine, api::tunnel_routes(), [&caller](const api::Exchange& /*exchange*/) {
    return caller ? std::optional(*caller) : std::nullopt;
  });
}

}  // namespace berth
