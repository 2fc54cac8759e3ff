// SPDX-License-Identifier: Apache-2.0
#include "core/engine/confinement.hpp"
#include "core/model/protocol/error_codes.hpp"
#include "core/node/engine/log_stream.hpp"
#include "core/node/engine/node_engine.hpp"
#include "core/node/services/sharing.hpp"
#include "internal/base64.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// Each replica's instances, oldest first.
std::vector<Strings> log_histories(const policy::Service& service, const engine::ReplicaRef& which) {
  std::vector<std::reference_wrapper<const policy::Replica>> replicas(service.replicas.begin(), service.replicas.end());
  // The version that halted an update comes last, where a tail finds it.
  std::stable_partition(replicas.begin(), replicas.end(), [&record = service.record](const policy::Replica& it) {
    return record.halted.empty() || it.revision != record.current.revision;
  });
  std::map<int, Strings> by_number;
  for (const policy::Replica& replica : replicas) {
    for (const std::string& log : which.covers(replica.replica) ? replica.logs() : Strings{}) {
      if (Strings& history = by_number[replica.replica]; !contains(history, log)) history.push_back(log);
    }
  }
  std::vector<Strings> histories;
  for (auto& [number, history] : by_number) histories.push_back(std::move(history));
  return histories;
}

class NodeReplicas : public engine::ReplicaApi, NodeAccess {
 public:
  NodeReplicas(engine::Engine& engine, NodeAccess access) : NodeAccess(access), engine_(engine) {}

  Result<> logs(engine::Client& client, const engine::ReplicaRef& which, const engine::LogOptions& request) override {
    const std::string key = BERTH_TRY(node.ask([&]() -> Result<std::string> {
      const policy::Service* service = BERTH_TRY(node.services().find(which.project, which.service));
      if (which.replica <= service->record.policy.replicas || service->placed()) return service->record.key();
      return fail(Status::not_found, "service ", which.service, " has no replica ", *which.replica);
    }));
    const auto look = [&]() -> LogSources {
      const auto found = node.services().all().find(key);
      if (found == node.services().all().end()) return {.ended = true};
      return {log_histories(found->second, which),
              !request.follow || std::ranges::all_of(policy::status_of(found->second, policy::NodeView{}).replicas,
                                                     &ReplicaStatus::is_over),
              true};
    };
    BERTH_TRY(client.begin_output());
    return send_logs(node, client, request, -1, [&] { return node.ask(look); });
  }

  Result<ExecOutcome> exec(engine::Client& client, const engine::ReplicaRef& which, const ServiceExec& asked) override {
    const policy::Replica replica = BERTH_TRY(enter(client.caller, which, operations::exec.name));
    if (asked.argv.empty() || contains(join(asked.argv), '\0'))
      return invalid("exec needs a command, with no zero byte");
    const std::string input = BERTH_TRY(base64_decode(asked.stdin_b64).within("stdin_b64"));
    ExecRequest request = runtime::exec_request(replica, asked);
    ClientStreams streams;
    std::tie(streams, request.streams) = BERTH_TRY(ClientStreams::open(asked.open_stdin || !input.empty(), true));
    BERTH_TRY(node.call_backend(replica.backend, operations::exec, replica.instance, std::move(request), 30s));
    if (client.is_duplex()) {
      BERTH_TRY(carry(client, streams));
      return ExecOutcome{.exit_code = streams.exit_code()};
    }
    const auto [output, errors] = BERTH_TRY(streams.collect(input, client.connection.fd()));
    return ExecOutcome{base64_encode(output), base64_encode(errors), streams.exit_code()};
  }

  Result<> attach(engine::Client& client, const engine::ReplicaRef& which, bool with_input) override {
    const policy::Replica replica = BERTH_TRY(enter(client.caller, which, operations::attach.name));
    if (!client.is_duplex()) return invalid("attach needs an upgrade to frames");
    AttachRequest request{replica.instance};
    ClientStreams streams;
    std::tie(streams, request.streams) = BERTH_TRY(ClientStreams::open(with_input, true));
    BERTH_TRY(node.call_backend(replica.backend, operations::attach, replica.instance, std::move(request), 30s));
    return carry(client, streams);
  }

  Result<std::vector<engine::ReplicaStats>> stats(const engine::Caller& /*caller*/,
                                                  const engine::ReplicaRef& which) override {
    const auto rows = BERTH_TRY(engine_.services->rows(which));
    std::vector<engine::ReplicaStats> all;
    for (const ReplicaStatus& row : rows) {
      if (row.state != ReplicaState::running) continue;
      const auto used = node.call_backend(row.backend, operations::stats, row.instance, {row.instance}, 10s);
      if (!used && contains(std::array{Status::not_found, Status::conflict}, used.error().status))
        continue;  // It has just ended.
      all.push_back({BERTH_TRY(used), row.project, row.name, row.replica, row.instance});
    }
    return all;
  }

 private:
  static Result<> carry(engine::Client& client, ClientStreams& streams) {
    BERTH_TRY(client.begin_output());
    return streams.carry(client, streams.control(), [&streams] { return streams.has_exited(); });
  }

  /// The running replica that is meant, if the caller may enter it.
  Result<policy::Replica> enter(const engine::Caller& caller, const engine::ReplicaRef& which,
                                std::string_view operation) {
    const auto& compute = node.config().compute;
    BERTH_TRY(engine::check_exec(caller, compute ? compute->allow_exec : std::nullopt, operation));
    return node.ask([&]() -> Result<policy::Replica> {
      const policy::Service* service = BERTH_TRY(node.services().find(which.project, which.service));
      const backends::LoadedBackend* backend = node.registry().find(service->record.current.backend);
      if (backend != nullptr && !contains(node.registry().status_of(*backend).operations, operation))
        return fail(Status::unsupported, operation, " is unsupported by backend ", backend->manifest.name);
      const policy::Replica* best = nullptr;
      const auto rank = [](const policy::Replica& replica) { return std::pair(replica.dismissed, replica.replica); };
      for (const policy::Replica& replica : service->replicas) {
        const bool fits =
            replica.live() && replica.life == policy::Replica::Life::running && which.covers(replica.replica);
        if (fits && (best == nullptr || rank(replica) < rank(*best))) best = &replica;
      }
      if (best == nullptr) return which.not_running();
      const auto reach = reach_from_inside(node.services().all(), *best, node.containers());
      if (reach && caller.is_confined()) return forbid("a project's token cannot enter a service with ", *reach);
      return *best;
    });
  }

  engine::Engine& engine_;
};

}  // namespace

std::unique_ptr<engine::ReplicaApi> make_replica_api(engine::Engine& engine, NodeAccess access) {
  return std::make_unique<NodeReplicas>(engine, access);
}

}  // namespace berth::node
