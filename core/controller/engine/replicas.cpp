// SPDX-License-Identifier: Apache-2.0
#include <sys/socket.h>

#include <thread>

#include "core/controller/engine/controller_engine.hpp"

namespace berth::controller {
namespace {

NodeRequest request_about(const ReplicaStatus& row, const std::string& method, std::string_view action,
                          Query query = {}) {
  query.emplace_back("project", row.project);
  return {row.node, method, cat("/api/compute/", row.name, '/', action), std::move(query)};
}

/// One stream of a service's logs for each node, merged frame by frame.
class MergedLogs {
 public:
  MergedLogs(NodeClient& nodes, engine::Client& client, std::optional<int> replica, const engine::LogOptions& asked)
      : nodes_(nodes), client_(client), replica_(replica), asked_(asked) {}
  MergedLogs(const MergedLogs&) = delete;
  MergedLogs& operator=(const MergedLogs&) = delete;
  ~MergedLogs() {
    closing_ = true;
    for (auto& [node, stream] : streams_) {
      if (stream.response.connection) ::shutdown(stream.response.connection->fd(), SHUT_RDWR);
      if (stream.thread.joinable()) stream.thread.join();
    }
  }

  /// Without `follow`, it returns when all of that node's has been sent.
  void open(const ReplicaStatus& row) {
    const bool known = streams_.contains(row.node);
    Stream& stream = streams_[row.node];
    if (stream.flowing || (known && (!asked_.follow || row.state != ReplicaState::running))) return;
    if (stream.thread.joinable()) stream.thread.join();
    const engine::LogOptions rest{{.since_ms = stream.heard_ms}, asked_.follow};
    NodeRequest request = request_about(row, "GET", "logs", log_query(stream.heard_ms == 0 ? asked_ : rest));
    if (replica_) request.query.emplace_back("replica", cat(*replica_));
    request.frames = true;
    auto response = nodes_.open(client_.caller, request);
    if (!response) {
      if (!known) note_gap(response.error());
      return;
    }
    stream.response = response.take();
    stream.flowing = true;
    stream.thread = std::thread([this, &stream] {
      const auto drained = stream.response.drain_output([this, &stream](Channel channel, std::string_view data) {
        stream.heard_ms = now_ms();
        const std::lock_guard lock(mutex_);
        return client_.write(channel, data);
      });
      if (drained) stream.heard_ms = now_ms();
      if (!drained && drained.error().status != Status::not_found && !closing_) note_gap(drained.error());
      stream.flowing = false;
    });
    if (!asked_.follow) stream.thread.join();
  }

  [[nodiscard]] const Result<>& outcome() const { return outcome_; }
  [[nodiscard]] bool flowing() const {
    return std::ranges::any_of(streams_, [](const auto& entry) { return entry.second.flowing.load(); });
  }

 private:
  struct Stream {
    NodeResponse response;
    std::thread thread;
    std::atomic<bool> flowing = false;
    int64_t heard_ms = 0;  ///< By our own clock, so going on from there may miss lines, or repeat some.
  };

  /// A follower is told at once, and anyone else at the end.
  void note_gap(const Error& why) {
    const std::lock_guard lock(mutex_);
    if (!asked_.follow) outcome_ = missing_lines(why);
    if (asked_.follow)
      (void)client_.write(Channel::errors, cat("berth: lines may be missing here: ", why.message, '\n'));
  }

  NodeClient& nodes_;
  engine::Client& client_;
  std::optional<int> replica_;
  engine::LogOptions asked_;
  std::mutex mutex_;
  Result<> outcome_;
  std::atomic<bool> closing_ = false;
  std::map<std::string, Stream> streams_;
};

class ControllerReplicas : public engine::ReplicaApi, ControllerAccess {
 public:
  ControllerReplicas(engine::Engine& engine, const ControllerAccess& access)
      : ControllerAccess(access), engine_(engine) {}

  Result<> logs(engine::Client& client, const engine::ReplicaRef& which, const engine::LogOptions& request) override {
    if (which.replica > BERTH_TRY(engine_.services->find(which.project, which.service)).policy.replicas)
      return fail(Status::not_found, "service ", which.service, " has no replica ", *which.replica);
    BERTH_TRY(client.begin_output());
    for (MergedLogs logs(*node_client, client, which.replica, request);;) {
      bool ended = true;
      for (const ReplicaStatus& row : engine_.services->rows(which).value_or({})) {
        if (!row.node.empty()) logs.open(row);
        ended = ended && row.is_over() && row.state != ReplicaState::lost;  // Here a lost replica may yet return.
      }
      if (!request.follow || (ended && !logs.flowing())) return logs.outcome();
      BERTH_TRY(client.pause(log_retry));
    }
  }

  Result<ExecOutcome> exec(engine::Client& client, const engine::ReplicaRef& which,
                           const ServiceExec& request) override {
    return from_json<ExecOutcome>(BERTH_TRY(enter(client, which, "exec", {}, to_json(request).text())));
  }

  Result<> attach(engine::Client& client, const engine::ReplicaRef& which, bool with_input) override {
    const Query query{{"stdin", with_input ? "true" : "false"}};
    BERTH_TRY(enter(client, which, "attach", query, {}));
    return {};
  }

  Result<std::vector<engine::ReplicaStats>> stats(const engine::Caller& caller,
                                                  const engine::ReplicaRef& which) override {
    const auto rows = BERTH_TRY(engine_.services->rows(which));
    std::set<std::string> asked;
    std::vector<engine::ReplicaStats> all;
    for (const ReplicaStatus& row : rows) {
      if (row.state != ReplicaState::running || !asked.insert(row.node).second) continue;
      const Json reply = BERTH_TRY(BERTH_TRY(node_client->open(caller, request_about(row, "GET", "stats"))).json());
      const auto used = BERTH_TRY(from_json<std::vector<engine::ReplicaStats>>(reply));
      for (const engine::ReplicaStats& replica : used) all.emplace_back(replica).node = row.node;
    }
    return all;
  }

 private:
  /// Returns the node's reply, or the event that ends its stream.
  Result<Json> enter(engine::Client& client, const engine::ReplicaRef& which, const std::string& action, Query query,
                     std::string body) {
    const auto rows = BERTH_TRY(engine_.services->rows(which));
    const auto row = std::ranges::find(rows, ReplicaState::running, &ReplicaStatus::state);
    if (row == rows.end()) return which.not_running();
    query.emplace_back("replica", cat(row->replica));
    NodeRequest request = request_about(*row, "POST", action, std::move(query));
    request.frames = client.is_duplex();
    request.body = std::move(body);
    const trust::AuditEvent event{action, {}, row->project, cat(row->name, '#', row->replica), row->node};
    request.decision = BERTH_TRY(audit(event));
    const NodeResponse response = BERTH_TRY(node_client->open(client.caller, request));
    if (!client.is_duplex()) return response.json();
    BERTH_TRY(response.check_stream());
    BERTH_TRY(client.begin_output());
    return response.carry(client);
  }

  engine::Engine& engine_;
};

}  // namespace

std::unique_ptr<engine::ReplicaApi> make_replica_api(engine::Engine& engine, const ControllerAccess& access) {
  return std::make_unique<ControllerReplicas>(engine, access);
}

}  // namespace berth::controller
