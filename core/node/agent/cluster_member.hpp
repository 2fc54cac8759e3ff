// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/node/agent/node_runner.hpp"
#include "core/rpc/call_server.hpp"

namespace berth::node {

/// A node's part in a cluster. It must outlive the loop's run.
class ClusterMember {
 public:
  /// What the node's API does for a controller. They are called on the connection's thread.
  struct Hooks {
    std::function<Result<Json>(rpc::AdminAction)> admin;
    std::function<void(Connection&, const rpc::TunnelRequest&)> tunnel;
  };

  explicit ClusterMember(Node& node);
  /// Before the loop runs.
  Result<> recover();
  /// For a node with an identity of its own. It answers calls if its file says where.
  Result<> listen(Hooks hooks);

  /// Any thread.
  [[nodiscard]] bool has_controllers() { return !server_ || server_->has_callers(); }

  // For the loop's thread.
  void set_controllers(const Strings& keys);
  Agent& agent() { return agent_; }
  NodeRunner& runner() { return runner_; }

 private:
  void follow_probes();
  bool serve(rpc::AdmittedCall& call);
  Result<Json> fetch(rpc::AdmittedCall& call);

  Node& node_;
  NodeRunner runner_;
  Agent agent_;
  Hooks hooks_;
  std::optional<rpc::CallServer> server_;
};

}  // namespace berth::node
