#include "core/api/node/node_daemon.hpp"
#include "core/model/frames.hpp"
#include "core/model/requests.hpp"
#include "core/node/attachment.hpp"
#include "core/node/sharing.hpp"
#include "support/base64.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

Result<Replica> running_replica(Node& node, const Exchange& exchange, std::optional<int> number,
                                std::string_view operation) {
  const Service* service = BERTH_TRY(node.services().find(exchange.parameter("project"), exchange.subject));
  const LoadedBackend* backend = node.registry().find(service->record.current.backend);
  if (backend != nullptr && !contains(node.registry().status_of(*backend).operations, operation)) {
    return fail(Status::unsupported, operation, " is unsupported by backend ", backend->manifest.name);
  }
  const Replica* best = nullptr;
  const auto rank = [](const Replica& replica) { return std::pair(replica.dismissed, replica.replica); };
  for (const Replica& replica : service->replicas) {
    const bool fits =
        replica.live() && replica.life == Replica::Life::running && number.value_or(replica.replica) == replica.replica;
    if (fits && (best == nullptr || rank(replica) < rank(*best))) best = &replica;
  }
  if (best != nullptr) return *best;
  return fail(Status::conflict, "service ", exchange.subject, " has no running replica",
              number ? cat(' ', *number) : "", "; see `berth ps`");
}

ExecRequest request_for(const Replica& replica, const ServiceExec& asked) {
  ExecRequest request = replica.exec;
  request.argv = asked.argv;
  request.tty = asked.tty;
  if (!asked.user.empty()) request.user = asked.user;
  if (!asked.working_dir.empty()) request.working_dir = asked.working_dir;
  const auto names_terminal = [](const std::string& entry) { return entry.starts_with("TERM="); };
  if (asked.tty && std::none_of(request.env.begin(), request.env.end(), names_terminal))
    request.env.emplace_back("TERM=xterm");
  override_env(request, asked.env);
  return request;
}

/// Serves the request with the replica that it names, if the caller may enter that.
Result<> enter(Node& node, Exchange& exchange, std::string_view operation,
               const std::function<Result<>(const Replica&)>& serve) {
  if (!node.config().compute || !node.config().compute->allow_exec) {
    return exchange.forbid(cat(operation,
                               " is off on this node; set compute.allow_compute_exec in its file and restart berthd, "
                               "which stops no workload"));
  }
  const auto number = BERTH_TRY(exchange.replica());
  std::optional<std::string> reach;
  const Replica replica = BERTH_TRY(node.ask([&] {
    auto found = running_replica(node, exchange, number, operation);
    if (found) reach = reach_from_inside(node.services().all(), *found, node.containers());
    return found;
  }));
  if (reach && exchange.caller.scope == Scope::project)
    return exchange.forbid("a project's token cannot enter a service with " + *reach);
  return serve(replica);
}

Result<> attach(Node& node, Exchange& exchange, const Replica& replica) {
  if (!exchange.wants_frames()) return invalid("attach needs an upgrade to frames");
  const bool with_input = BERTH_TRY(exchange.flag("stdin"));
  AttachRequest request{replica.instance};
  ClientStreams streams;
  std::tie(streams, request.streams) = BERTH_TRY(ClientStreams::open(with_input, true));
  BERTH_TRY(node.call_backend(replica.backend, operations::attach, replica.instance, std::move(request), 30s));
  BERTH_TRY(exchange.upgrade());
  BERTH_TRY(streams.carry(exchange.connection(), streams.control(), [&streams] { return streams.has_exited(); }));
  return exchange.connection().write(encode_frame(Channel::event, "{}"));
}

Result<> exec(Node& node, Exchange& exchange, const Replica& replica, const ServiceExec& asked) {
  if (asked.argv.empty() || contains(join(asked.argv), '\0')) return invalid("exec needs a command, with no zero byte");
  const std::string input = BERTH_TRY(base64_decode(asked.stdin_b64).within("stdin_b64"));
  ExecRequest request = request_for(replica, asked);
  ClientStreams streams;
  std::tie(streams, request.streams) = BERTH_TRY(ClientStreams::open(asked.open_stdin || !input.empty(), true));
  BERTH_TRY(node.call_backend(replica.backend, operations::exec, replica.instance, std::move(request), 30s));

  Json reply = Json::object();
  if (exchange.wants_frames()) {
    BERTH_TRY(exchange.upgrade());
    BERTH_TRY(streams.carry(exchange.connection(), streams.control(), [&streams] { return streams.has_exited(); }));
  } else {
    const auto [output, errors] = BERTH_TRY(streams.collect(input, exchange.connection().fd()));
    reply = Json::object({{"stdout_b64", base64_encode(output)}, {"stderr_b64", base64_encode(errors)}});
  }
  reply.put("exit_code", to_json(streams.exit_code()));
  return exchange.wants_frames() ? exchange.connection().write(encode_frame(Channel::event, reply.text()))
                                 : exchange.reply(200, reply);
}

}  // namespace

Result<> NodeDaemon::serve_exec(Exchange& exchange) {
  const auto asked = BERTH_TRY(exchange.body_as<ServiceExec>());
  return enter(node_, exchange, operations::exec.name,
               [&](const Replica& replica) { return exec(node_, exchange, replica, asked); });
}

Result<> NodeDaemon::serve_attach(Exchange& exchange) {
  return enter(node_, exchange, operations::attach.name,
               [&](const Replica& replica) { return attach(node_, exchange, replica); });
}

}  // namespace berth
