// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"

namespace berth::api {
namespace {

Result<> replica_logs(engine::Engine& engine, Exchange& exchange) {
  const engine::LogOptions request = BERTH_TRY(log_options_of(exchange));
  BERTH_TRY(engine.replicas->logs(exchange, BERTH_TRY(replica_ref_of(exchange)), request));
  return exchange.end_output();
}

Result<> exec(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<ServiceExec>());
  const Json outcome =
      to_json(BERTH_TRY(engine.replicas->exec(exchange, BERTH_TRY(replica_ref_of(exchange)), request)));
  return exchange.is_duplex() ? exchange.end_output(outcome) : exchange.reply(200, outcome);
}

Result<> attach(engine::Engine& engine, Exchange& exchange) {
  const bool with_input = BERTH_TRY(exchange.flag("stdin"));
  BERTH_TRY(engine.replicas->attach(exchange, BERTH_TRY(replica_ref_of(exchange)), with_input));
  return exchange.end_output();
}

Result<> stats(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(
      200, to_json(BERTH_TRY(engine.replicas->stats(exchange.caller, BERTH_TRY(replica_ref_of(exchange))))));
}

}  // namespace

Result<engine::LogOptions> log_options_of(const Exchange& exchange) {
  engine::LogOptions request{.follow = BERTH_TRY(exchange.flag("follow"))};
  request.tail_lines = BERTH_TRY(exchange.count("tail"));
  request.since_ms = BERTH_TRY(exchange.count("since_ms")).value_or(0);
  const auto output = BERTH_TRY(exchange.count("stdout_offset"));
  const auto errors = BERTH_TRY(exchange.count("stderr_offset"));
  request.output_offset = output.value_or(0);
  request.errors_offset = errors.value_or(0);
  request.resumes = output && errors;
  return request;
}

Result<engine::ReplicaRef> replica_ref_of(const Exchange& exchange) {
  const auto number = BERTH_TRY(exchange.count("replica"));
  if (number && (*number < 1 || *number > INT32_MAX)) return invalid("replicas are numbered from 1");
  return engine::ReplicaRef{exchange.project(), exchange.subject,
                            number ? std::optional(static_cast<int>(*number)) : std::nullopt};
}

HttpRoutes replica_routes() {
  return {{"GET", "/api/compute/*/logs", Access::read, replica_logs, {"follow", "tail", "since_ms", "replica"}},
          {"POST", "/api/compute/*/exec", Access::write, exec, {"replica"}},
          {"POST", "/api/compute/*/attach", Access::write, attach, {"replica", "stdin"}},
          {"GET", "/api/compute/*/stats", Access::read, stats}};
}

}  // namespace berth::api
