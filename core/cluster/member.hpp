#pragma once

#include "core/cluster/call_server.hpp"
#include "core/cluster/node_runtime.hpp"

namespace berth {

/// A node's part in a cluster. It must outlive the loop's run.
class Member {
 public:
  /// What the node's API does for a controller. They are called on the connection's thread.
  struct Hooks {
    std::function<Result<Json>(AdminAction)> admin;
    std::function<void(Connection&, const TunnelRequest&)> tunnel;
  };

  explicit Member(Node& node);
  /// Before the loop runs.
  Result<> recover();
  /// For a node with an identity of its own. It answers calls if its file says where.
  Result<> listen(Hooks hooks);

  /// Any thread.
  [[nodiscard]] bool has_controllers() { return !server_ || server_->has_callers(); }

  // For the loop's thread.
  void set_controllers(const Strings& keys);
  Agent& agent() { return agent_; }
  NodeRuntime& runtime() { return runtime_; }

 private:
  void follow_probes();
  bool serve(AdmittedCall& call);
  Result<Json> fetch(AdmittedCall& call);

  Node& node_;
  LoopClock clock_;
  NodeRuntime runtime_;
  Agent agent_;
  Hooks hooks_;
  std::optional<CallServer> server_;
};

}  // namespace berth
