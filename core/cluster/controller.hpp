#pragma once

#include "core/cluster/call_client.hpp"
#include "core/cluster/control_plane.hpp"
#include "core/cluster/member.hpp"
#include "core/store/prefixed_store.hpp"

namespace berth {

/// An agentless target: a node that runs inside the controller, with one backend.
struct Lodger {
  std::unique_ptr<PrefixedStore> store;
  std::unique_ptr<Node> node;
  std::unique_ptr<Member> member;
};

/// What a controller has before it may act.
struct Mandate {
  const Identity& identity;
  Store& store;
  std::function<void()> outranked;  ///< Called when a node has heard from a later leader.
};

/// A control plane with real time, real nodes and its images. Other threads reach the plane through ask(). It must
/// outlive the loop's run.
class Controller : public LoopCalls, NodeTransport {
 public:
  Controller(ControllerConfig config, Mandate mandate, EventLoop& loop);
  /// Loads the state, and the backends of agentless targets. The loop must then be run.
  Result<> start(const NodeProcess& process);
  /// Once the loop has stopped.
  void close();
  /// Takes `peers` and `trust` from the file. On the loop's thread.
  Result<> reload(const ControllerConfig& config);

  /// As it was at start-up.
  [[nodiscard]] const ControllerConfig& config() const { return config_; }
  [[nodiscard]] const Identity& identity() const { return mandate_.identity; }
  [[nodiscard]] Store& store() const { return mandate_.store; }
  Images& images() { return *images_; }
  Trust& trust() { return trust_; }
  Events& events() { return events_; }
  ControlPlane& plane() { return *plane_; }
  [[nodiscard]] const std::map<std::string, Lodger>& lodgers() const { return lodgers_; }

  /// For a thread that may wait. If the call is agreed to, `stream` takes its connection over.
  Result<Json> call_node(const std::string& id, NodeCall call, std::unique_ptr<Connection>* stream = nullptr);

 private:
  /// A describe that waits holds one.
  static constexpr size_t max_calls = 16'384;

  void call(const Peer& peer, NodeCall call, int64_t timeout_ms, std::function<void(Answer)> heard) override;
  void call_lodger(Member& member, const NodeCall& call, int64_t timeout_ms, std::function<void(Answer)> heard);
  Result<> take_in(const AgentlessConfig& target, const NodeProcess& process);
  [[nodiscard]] std::vector<Target> agentless_targets() const;
  bool is_member(const std::string& id);

  const ControllerConfig config_;
  const Mandate mandate_;
  int64_t epoch_ = 0;
  LoopClock clock_;
  Events events_;
  Trust trust_;
  std::unique_ptr<Images> images_;
  std::optional<CallClient> client_;
  std::map<std::string, Lodger> lodgers_;
  std::optional<ControlPlane> plane_;
  Strings members_;
  Deadline members_stale_ = Deadline::in({});
  WorkerPool calls_{max_calls};
};

}  // namespace berth
