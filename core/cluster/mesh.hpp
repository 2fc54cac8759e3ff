#pragma once

#include "core/cluster/targets.hpp"

namespace berth {

/// Gives each node a subnet, and tells it of the peers, names and addresses on the networks where it has work.
class Mesh {
 public:
  Mesh(ClusterState& state, Targets& targets) : state_(state), targets_(targets) {}

  /// Inside a transaction.
  void allot();
  /// Sends the views that differ. Outside a transaction. `changed` is false if nothing has happened since the last
  /// call.
  void pump(bool changed);
  /// Whether the nodes have been told of it, so that its first query and its first packet will get through. Only its
  /// own node is waited for for long.
  [[nodiscard]] bool has_announced(const Placement& placement) const;

 private:
  struct Briefing {
    std::string stamp;  ///< Of the view that it has.
    int lapses = 0;
    int64_t through = 0;  ///< It knows of the decisions up to this sequence.
    bool busy = false;
    int64_t not_before_ms = 0;
  };

  void tell(const Target& target, const MeshView& view);

  ClusterState& state_;
  Targets& targets_;
  std::map<std::string, Briefing> briefings_;
  std::map<std::string, std::string> chained_;  ///< By node, the last overlap.
  bool unfinished_ = false;
};

}  // namespace berth
