// A controller's logs, execs and statistics, which are all its nodes'.
#include <thread>

#include "core/api/controller/controller_daemon.hpp"
#include "core/api/node/log_stream.hpp"
#include "core/api/routes.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto look_again = 100ms;

/// Those of the client's parameters that it gave.
Query given(const Exchange& exchange, const Strings& names) {
  Query query;
  for (const std::string& name : names) {
    if (!exchange.parameter(name).empty()) query.emplace_back(name, exchange.parameter(name));
  }
  return query;
}

std::string path_of(const ReplicaStatus& row, std::string_view action) {
  return cat("/api/compute/", row.name, '/', action);
}

Result<> send_frame(Exchange& exchange, const Frame& frame) {
  if (frame.data.empty()) return {};
  return exchange.wants_frames() ? exchange.connection().write(encode_frame(frame.channel, frame.data))
                                 : exchange.send_piece(frame.data);
}

Frame missing_lines(const Error& why) {
  return {Channel::errors, cat("berth: lines are missing: ", why.message, '\n')};
}

bool client_stays(Exchange& exchange) { return !Deadline::in(look_again).wait(exchange.connection().fd(), POLLRDHUP); }

/// One stream of a service's logs for each node, merged frame by frame.
class MergedLogs {
 public:
  MergedLogs(NodeRelay& relay, Exchange& exchange, bool follow) : relay_(relay), exchange_(exchange), follow_(follow) {}
  MergedLogs(const MergedLogs&) = delete;
  MergedLogs& operator=(const MergedLogs&) = delete;
  ~MergedLogs() {
    for (auto& [node, stream] : streams_) {
      if (stream.response.connection) ::shutdown(stream.response.connection->fd(), SHUT_RDWR);
      if (stream.thread.joinable()) stream.thread.join();
    }
  }

  /// Without `follow`, it returns when all of that node's has been sent.
  void open(const ReplicaStatus& row) {
    const bool known = streams_.contains(row.node);
    Stream& stream = streams_[row.node];
    if (stream.flowing || (known && (!follow_ || row.state != ReplicaState::running))) return;
    if (stream.thread.joinable()) stream.thread.join();
    Query query = given(exchange_, stream.ended_ms == 0 ? Strings{"replica", "tail", "since_ms"} : Strings{"replica"});
    if (stream.ended_ms != 0) query.emplace_back("since_ms", cat(stream.ended_ms));
    query.insert(query.end(), {{"project", row.project}, {"follow", follow_ ? "true" : "false"}});
    auto response = relay_.open(exchange_.caller, {row.node, "GET", path_of(row, "logs"), query, true});
    if (!response && !known) (void)send(missing_lines(response.error()));
    if (!response) return;
    stream.response = response.take();
    stream.flowing = true;
    stream.thread = std::thread([this, &stream] {
      const auto drained = stream.response.drain_output(std::bind_front(&MergedLogs::send, this));
      if (drained || drained.error().status != Status::not_found) stream.ended_ms = now_ms();
      stream.flowing = false;
    });
    if (!follow_) stream.thread.join();
  }

  [[nodiscard]] bool flowing() const {
    return std::any_of(streams_.begin(), streams_.end(), [](const auto& entry) { return entry.second.flowing.load(); });
  }

 private:
  struct Stream {
    NodeResponse response;
    std::thread thread;
    std::atomic<bool> flowing = false;
    int64_t ended_ms = 0;
  };

  Result<> send(const Frame& frame) {
    const std::lock_guard lock(mutex_);
    return send_frame(exchange_, frame);
  }

  NodeRelay& relay_;
  Exchange& exchange_;
  bool follow_;
  std::mutex mutex_;
  std::map<std::string, Stream> streams_;
};

bool has_left_the_queue(const Job& job) { return job.outcome != Outcome::queued; }
bool may_have_output(const Job& job) { return !job.instance.empty() && job.outcome != Outcome::refused; }

}  // namespace

Result<std::vector<ReplicaStatus>> ControllerDaemon::rows_of(const Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(find_service(exchange.parameter("project"), exchange.subject));
  const auto only = BERTH_TRY(exchange.replica());
  if (only > record.policy.replicas) return fail(Status::not_found, "service ", record.name, " has no replica ", *only);
  std::vector<ReplicaStatus> rows;
  for (ServiceStatus& service : statuses(record.project)) {
    if (service.name == record.name) rows = std::move(service.replicas);
  }
  std::erase_if(rows, [&only](const ReplicaStatus& row) { return only.value_or(row.replica) != row.replica; });
  return rows;
}

Result<> ControllerDaemon::serve_logs(Exchange& exchange) {
  const bool follow = BERTH_TRY(exchange.flag("follow"));
  BERTH_TRY(log_start_of(exchange));
  auto rows = BERTH_TRY(rows_of(exchange));
  BERTH_TRY(exchange.begin_log());
  for (MergedLogs logs(relay_, exchange, follow);; rows = rows_of(exchange).value_or({})) {
    bool ended = true;
    for (const ReplicaStatus& row : rows) {
      if (!row.node.empty()) logs.open(row);
      // Here a lost replica may yet return.
      ended =
          ended && contains(std::array{ReplicaState::stopped, ReplicaState::exited, ReplicaState::failed}, row.state);
    }
    if (!follow || (ended && !logs.flowing())) break;
    if (!client_stays(exchange)) return fail(Status::cancelled, "the client has gone");
  }
  return exchange.end_log();
}

Result<> ControllerDaemon::enter(Exchange& exchange, const std::string& action, Query query, const std::string& body) {
  const auto rows = rows_of(exchange);
  if (!rows && BERTH_TRY(exchange.replica()) == std::nullopt) return rows.error();
  BERTH_TRY(find_service(exchange.parameter("project"), exchange.subject));
  for (const ReplicaStatus& row : rows ? *rows : std::vector<ReplicaStatus>()) {
    if (row.state != ReplicaState::running) continue;
    query.insert(query.end(), {{"project", row.project}, {"replica", cat(row.replica)}});
    const std::string decision =
        BERTH_TRY(record({action, {}, row.project, cat(row.name, '#', row.replica), row.node}));
    return relay_.pass_on(
        exchange, {row.node, "POST", path_of(row, action), query, exchange.wants_frames(), body, nullptr, decision});
  }
  return fail(Status::conflict, "service ", exchange.subject, " has no running replica",
              exchange.parameter("replica").empty() ? "" : " ", exchange.parameter("replica"), "; see `berth ps`");
}

Result<> ControllerDaemon::serve_exec(Exchange& exchange) {
  return enter(exchange, "exec", {}, to_json(BERTH_TRY(exchange.body_as<ServiceExec>())).text());
}

Result<> ControllerDaemon::serve_attach(Exchange& exchange) {
  const bool with_input = BERTH_TRY(exchange.flag("stdin"));
  return enter(exchange, "attach", {{"stdin", with_input ? "true" : "false"}}, {});
}

Result<> ControllerDaemon::serve_stats(Exchange& exchange) {
  const auto rows = BERTH_TRY(rows_of(exchange));
  std::set<std::string> asked;
  Json all = Json::array();
  for (const ReplicaStatus& row : rows) {
    if (row.state != ReplicaState::running || !asked.insert(row.node).second) continue;
    const NodeRequest request{row.node, "GET", path_of(row, "stats"), {{"project", row.project}}};
    const Json used = BERTH_TRY(BERTH_TRY(relay_.open(exchange.caller, request)).json());
    for (const Json& replica : used) all.append(replica).put("node", row.node);
  }
  return exchange.reply(200, all);
}

Result<> ControllerDaemon::send_job_log(Exchange& exchange, JobFeed& feed) {
  const bool follow = BERTH_TRY(exchange.flag("follow"));
  const Job job = follow ? BERTH_TRY(wait_for_job(exchange, feed, has_left_the_queue)) : feed.latest();
  Query query = given(exchange, {"tail", "since_ms", "stdout_offset", "stderr_offset"});
  query.emplace_back("follow", follow ? "true" : "false");
  const NodeRequest request{job.node, "GET", cat("/api/jobs/", job.instance, "/logs"), query, true};
  while (may_have_output(job)) {
    const auto response = relay_.open(exchange.caller, request);
    if (response) {
      // The client sends nothing more, so its socket becomes readable only when it leaves.
      response->connection->set_deadline({.cancel_fd = exchange.connection().fd()});
      const auto sent = response->drain_output(std::bind_front(send_frame, std::ref(exchange)));
      if (!sent && sent.error().status != Status::not_found) return sent.error();
      break;
    }
    if (!follow || feed.latest().ended()) return send_frame(exchange, missing_lines(response.error()));
    if (!client_stays(exchange)) return fail(Status::cancelled, "the client has gone");
  }
  if (follow) BERTH_TRY(wait_for_job(exchange, feed, has_ended));
  return {};
}

Result<> ControllerDaemon::attend(Exchange& exchange, JobFeed& feed) {
  const Job job = BERTH_TRY(wait_for_job(exchange, feed, has_left_the_queue));
  if (!may_have_output(job)) return {};
  const auto response =
      relay_.open(exchange.caller, {job.node, "POST", cat("/api/jobs/", job.instance, "/streams"), {}, true});
  const auto carried =
      !response ? response.error() : with_input_carried(exchange.connection(), *response->connection, [&] {
        return response->drain_output(std::bind_front(send_frame, std::ref(exchange)));
      });
  // The client then follows the log by itself, as it does when a node restarts under it.
  if (!carried && carried.error().status != Status::not_found) return carried.error();
  BERTH_TRY(wait_for_job(exchange, feed, has_ended));
  return {};
}

}  // namespace berth
