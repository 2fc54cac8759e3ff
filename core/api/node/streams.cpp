// A node's logs, statistics, and the streams of its jobs.
#include "core/api/node/log_stream.hpp"
#include "core/api/node/node_daemon.hpp"
#include "core/model/frames.hpp"

namespace berth {

using namespace std::chrono_literals;

namespace {

Result<> send_log_of(Node& node, Exchange& exchange, JobFeed& feed, const LogStart& start, bool follow) {
  return send_logs(node, exchange, start, feed.fd(), [&] {
    const Job job = feed.latest();
    return LogSources{{Strings{job.instance.empty() ? job.id : job.instance}}, job.ended() || !follow};
  });
}

}  // namespace

Result<> NodeDaemon::send_job_log(Exchange& exchange, JobFeed& feed) {
  return send_log_of(node_, exchange, feed, BERTH_TRY(log_start_of(exchange)), BERTH_TRY(exchange.flag("follow")));
}

Result<> NodeDaemon::attend(Exchange& exchange, ClientStreams* streams, JobFeed& feed) {
  if (streams == nullptr) return send_log_of(node_, exchange, feed, {}, true);
  return streams->carry(exchange.connection(), feed.fd(), [&feed] { return feed.latest().ended(); });
}

Result<> NodeDaemon::serve_logs(Exchange& exchange) {
  const bool follow = BERTH_TRY(exchange.flag("follow"));
  const LogStart start = BERTH_TRY(log_start_of(exchange));
  const auto only = BERTH_TRY(exchange.replica());
  const ServiceRecord record = BERTH_TRY(find_service(exchange.parameter("project"), exchange.subject));
  const bool placed = node_.ask([&] {
    return node_.services().all().contains(record.key()) && node_.services().all().at(record.key()).placed();
  });
  if (only > record.policy.replicas && !placed)
    return fail(Status::not_found, "service ", record.name, " has no replica ", *only);
  const auto look = [&] {
    LogSources sources{.ended = true};
    const auto service = node_.services().find(record.project, record.name);
    if (!service) return sources;
    std::map<int, Strings> histories;
    std::vector<std::reference_wrapper<const Replica>> replicas((*service)->replicas.begin(),
                                                                (*service)->replicas.end());
    // The version that halted an update comes last, where a tail finds it.
    std::stable_partition(replicas.begin(), replicas.end(), [&record = (*service)->record](const Replica& it) {
      return record.halted.empty() || it.revision != record.current.revision;
    });
    for (const Replica& replica : replicas) {
      if (only.value_or(replica.replica) != replica.replica) continue;
      Strings& history = histories[replica.replica];
      for (const std::string& log : replica.logs()) {
        if (!contains(history, log)) history.push_back(log);
      }
    }
    for (auto& [number, history] : histories) sources.histories.push_back(std::move(history));
    for (const ReplicaStatus& row : status_of(**service, {}, 0).replicas)
      sources.ended &= !follow || (row.state >= ReplicaState::stopped && row.state != ReplicaState::unknown);
    return sources;
  };
  BERTH_TRY(exchange.begin_log());
  BERTH_TRY(send_logs(node_, exchange, start, -1, [&] { return node_.ask(look); }));
  return exchange.end_log();
}

Result<> NodeDaemon::serve_stats(Exchange& exchange) {
  const ServiceRecord record = BERTH_TRY(find_service(exchange.parameter("project"), exchange.subject));
  std::vector<ServiceStatus> found = statuses(record.project);
  std::erase_if(found, [&record](const ServiceStatus& status) { return status.name != record.name; });
  Json rows = Json::array();
  for (const ReplicaStatus& replica : found.empty() ? std::vector<ReplicaStatus>() : found[0].replicas) {
    if (replica.state != ReplicaState::running) continue;
    const auto used = node_.call_backend(replica.backend, operations::stats, replica.instance, {replica.instance}, 10s);
    if (!used && contains(std::array{Status::not_found, Status::conflict}, used.error().status))
      continue;  // It has just ended.
    Json& row = rows.append(to_json(BERTH_TRY(used)));
    row.put("project", replica.project);
    row.put("name", replica.name);
    row.put("replica", replica.replica);
    row.put("instance", replica.instance);
  }
  return exchange.reply(200, rows);
}

}  // namespace berth
