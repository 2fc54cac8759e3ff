// SPDX-License-Identifier: Apache-2.0
// core/controller: places work on many nodes, with signed and audited decisions.
#pragma once

#include <list>

#include "core/base/loop_calls.hpp"
#include "core/controller/audit_archiver.hpp"
#include "core/controller/control_plane.hpp"
#include "core/controller/image_collector.hpp"
#include "core/rpc/call_client.hpp"
#include "core/rpc/embedded_node.hpp"
#include "core/store/prefixed_store.hpp"
#include "internal/worker_pool.hpp"

namespace berth::controller {

/// What a controller has before it may act.
struct Leadership {
  const trust::Identity& identity;
  store::Store& store;
  std::function<void()> outranked;       ///< Called when a node has heard from a later leader.
  trust::AuditLog::Share share_segment;  ///< Empty if there can be no standbys.
};

/// A control plane with real time, real nodes and its images. Other threads reach the plane through ask(). It must
/// outlive the loop's run.
class Controller : public LoopCalls, rpc::NodeTransport {
 public:
  Controller(ControllerConfig config, Leadership leadership, EventLoop& loop);
  /// Loads the state, and the backends of agentless targets. The loop must then be run.
  Result<> start(const rpc::EmbedNode& embed);
  /// Once the loop has stopped.
  void close();
  /// Takes `peers` and `trust` from the file. On the loop's thread.
  Result<> reload(const ControllerConfig& config);

  /// As it was at start-up.
  [[nodiscard]] const ControllerConfig& config() const { return config_; }
  [[nodiscard]] const trust::Identity& identity() const { return leadership_.identity; }
  [[nodiscard]] store::Store& store() const { return leadership_.store; }
  images::Images& images() { return *images_; }
  trust::Trust& trust() { return trust_; }
  Events& events() { return events_; }
  ControlPlane& plane() { return *plane_; }
  /// Null unless it is an agentless target. Any thread.
  [[nodiscard]] rpc::EmbeddedNode* embedded_node(const std::string& id) const {
    return embedded_.contains(id) ? embedded_.at(id) : nullptr;
  }

  /// For a thread that may wait. If the call is agreed to, `stream` takes its connection over.
  Result<Json> call_node(const std::string& id, rpc::NodeCall call, std::unique_ptr<Connection>* stream = nullptr);

 private:
  /// A describe that waits holds one.
  static constexpr size_t max_calls = 16'384;

  void call(const rpc::Peer& peer, rpc::NodeCall call, int64_t timeout_ms,
            std::function<void(rpc::Answer)> heard) override;
  void call_embedded(rpc::EmbeddedNode& node, const rpc::NodeCall& call, int64_t timeout_ms,
                     std::function<void(rpc::Answer)> heard);
  Result<> take_in(const AgentlessConfig& target, const rpc::EmbedNode& embed);
  [[nodiscard]] std::vector<NodeRecord> agentless_targets() const;
  bool is_member(const std::string& id);

  const ControllerConfig config_;
  const Leadership leadership_;
  int64_t epoch_ = 0;
  LoopClock clock_;
  Events events_;
  trust::Trust trust_;
  std::unique_ptr<images::Images> images_;
  std::optional<rpc::CallClient> client_;
  std::list<store::PrefixedStore> embedded_stores_;
  std::map<std::string, rpc::EmbeddedNode*> embedded_;
  std::optional<ControlPlane> plane_;
  std::optional<ImageCollector> collector_;
  std::optional<AuditArchiver> archiver_;
  Strings members_;
  Deadline members_stale_ = Deadline::in({});
  WorkerPool calls_{max_calls};
};

}  // namespace berth::controller
