// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/engine/engine.hpp"
#include "core/node/agent/cluster_member.hpp"

namespace berth {

/// A node with all that answers a controller's calls, in berthd or inside the controller itself.
class ServedNode : public rpc::EmbeddedNode {
 public:
  ServedNode(NodeConfig config, EventLoop& loop) : node(std::move(config), loop) {}

  Result<> start(const node::NodeProcess& process, const std::optional<rpc::SharedServices>& shared = {});

  void handle(const rpc::NodeCall& call, const std::function<void(Result<Json>)>& reply) override {
    member->agent().handle(call, reply);
  }
  void serve_tunnel(Connection& connection, const rpc::TunnelRequest& request) override;
  void close() override { node.close(); }

  node::Node node;
  std::optional<node::ClusterMember> member;
  std::unique_ptr<engine::Engine> engine;
};

}  // namespace berth
