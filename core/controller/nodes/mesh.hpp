// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/controller/nodes/node_monitor.hpp"
#include "core/dns/mesh_view.hpp"

namespace berth::controller {

/// Gives each node a subnet, and tells it of the peers, names and addresses on the networks where it has work.
class Mesh {
 public:
  Mesh(ClusterState& state, NodeMonitor& nodes) : state_(state), nodes_(nodes) {}

  /// Inside a transaction.
  void allot();
  /// Sends the views that differ. Outside a transaction. `changed` is false if nothing has happened since the last
  /// call.
  void pump(bool changed);
  /// Whether the nodes have been told of it, so that its first query and its first packet will get through. Only its
  /// own node is waited for for long.
  [[nodiscard]] bool has_announced(const Placement& placement) const;

 private:
  struct SyncState {
    std::string stamp;  ///< Of the view that it has.
    int lapses = 0;
    int64_t through = 0;  ///< It knows of the decisions up to this sequence.
    bool busy = false;
    int64_t not_before_ms = 0;
  };

  void tell(const NodeRecord& node, const dns::MeshView& view);

  ClusterState& state_;
  NodeMonitor& nodes_;
  std::map<std::string, SyncState> syncs_;
  std::map<std::string, std::string> audited_;  ///< By node, the last overlap.
  bool unfinished_ = false;
};

}  // namespace berth::controller
