// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/nodes/node_monitor.hpp"

namespace berth::controller {

/// Which nodes there are, and how far each is trusted.
class NodeRegistry {
 public:
  NodeRegistry(ClusterState& state, NodeMonitor& monitor) : state_(state), monitor_(monitor) {}

  /// Applies the file's `peers` and `agentless`. A peer with no key is tried until one answers.
  Result<> configure(const std::vector<PeerConfig>& peers, const std::vector<NodeRecord>& agentless);
  /// `done` gets its id, once it has answered.
  void add(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done);
  Result<> set_tier(const std::string& id, Tier tier);
  Result<> drain(const std::string& id, bool draining);
  /// By its id, any start of that, its address, or its host name.
  [[nodiscard]] Result<const NodeRecord*> find(const std::string& name) const;
  /// Whether a peer with no key is being tried for the first time.
  [[nodiscard]] bool is_learning() const;
  /// The rows of `berth nodes`.
  [[nodiscard]] std::vector<NodeStatus> list() const;
  /// Tries the peers that have no key, where that is due. Outside a transaction.
  void learn_peers();

 private:
  struct Unlearned {
    PeerConfig peer;
    std::string error;
    int64_t next_try_ms = 0;
  };

  [[nodiscard]] const NodeRecord* at_address(const std::string& address) const;
  void greet(const PeerConfig& peer, const std::function<void(Result<std::string>)>& done);
  Result<> enrol(NodeRecord wanted);

  ClusterState& state_;
  NodeMonitor& monitor_;
  std::map<std::string, Unlearned> unlearned_;  ///< By address.
};

}  // namespace berth::controller
