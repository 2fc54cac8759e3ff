// SPDX-License-Identifier: Apache-2.0
#include "core/api/v1/routes.hpp"
#include "core/model/syntax/units.hpp"

namespace berth::api {
namespace {

Json job_event(const Job& job) { return Json::object({{"job", to_json(job)}}); }

Result<> submit(engine::Engine& engine, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  auto spec = BERTH_TRY(exchange.body_as<JobSpec>());
  const auto submitted =
      BERTH_TRY(engine.jobs->submit(exchange.caller, exchange.project(), std::move(spec), exchange.is_duplex()));
  if (!exchange.is_duplex()) {
    // Without `wait`, until it has begun or has a reason not to. Its backend's message is none.
    const auto is_due = [wait](const Job& job) {
      return wait ? job.ended() : job.outcome != Outcome::queued || (!job.reason.empty() && job.reason != job.message);
    };
    return exchange.reply(201, to_json(BERTH_TRY(submitted.feed->wait_until(is_due, exchange))));
  }
  const auto upgraded = exchange.upgrade(encode_frame(Channel::event, job_event(submitted.job).text()));
  // Even for a client that has gone, which is how the job comes to go on without it.
  BERTH_TRY(submitted.attach(exchange));
  BERTH_TRY(upgraded);
  return exchange.end_output(job_event(submitted.feed->latest()));
}

Result<> show_jobs(engine::Engine& engine, Exchange& exchange) {
  return exchange.reply(200, to_json(engine.jobs->list(exchange.project())));
}

Result<> show_job(engine::Engine& engine, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const engine::Feed feed = BERTH_TRY(engine.jobs->watch(exchange.subject, exchange.project()));
  return exchange.reply(200, to_json(wait ? BERTH_TRY(feed->wait_until(&Job::ended, exchange)) : feed->latest()));
}

Result<> abort_job(engine::Engine& engine, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<AbortRequest>());
  const auto signal = request.signal.empty() ? std::nullopt : std::optional(BERTH_TRY(parse_signal(request.signal)));
  return exchange.acknowledge(engine.jobs->abort(exchange.subject, exchange.project(), signal));
}

Result<> job_logs(engine::Engine& engine, Exchange& exchange) {
  const engine::LogOptions request = BERTH_TRY(log_options_of(exchange));
  const engine::Feed feed = BERTH_TRY(engine.jobs->watch(exchange.subject, exchange.project()));
  BERTH_TRY(exchange.begin_output());
  BERTH_TRY(engine.jobs->logs(exchange, *feed, request));
  return exchange.end_output(job_event(feed->latest()));
}

Result<> job_streams(engine::Engine& engine, Exchange& exchange) {
  const engine::Feed feed = BERTH_TRY(engine.jobs->watch(exchange.subject, exchange.project()));
  BERTH_TRY(exchange.begin_output());
  BERTH_TRY(engine.jobs->attach_placed(exchange, *feed));
  return exchange.end_output();
}

Result<> detach_job(engine::Engine& engine, Exchange& exchange) {
  engine.jobs->detach_placed(BERTH_TRY(engine.jobs->watch(exchange.subject, exchange.project()))->latest());
  return exchange.acknowledge({});
}

Result<> list_scopes(engine::Engine& engine, Exchange& exchange) {
  Json rows = Json::array();
  for (const policy::ScopeStatus& scope : engine.jobs->scopes()) {
    Json& row = rows.append(Json::object({{"name", scope.name},
                                          {"concurrency", to_json(scope.limits.concurrency)},
                                          {"running", scope.running},
                                          {"stale", scope.stale},
                                          {"queued", scope.queued}}));
    for (const auto& [period, spent] : scope.spent) {
      const auto& budgets = scope.limits.budgets;
      row.put(cat(name_of(period), "_budget"), budgets.contains(period) ? Json(budgets.at(period)) : Json());
      row.put(cat(name_of(period), "_spent"), spent.jobs);
      row.put(cat(name_of(period), "_resets_ms"), spent.until_ms);
    }
  }
  return exchange.reply(200, rows);
}

}  // namespace

HttpRoutes job_routes() {
  return {{"POST", "/api/jobs", Access::write, submit, {"wait"}},
          {"GET", "/api/scopes", Access::read_node, list_scopes},
          {"GET", "/api/jobs", Access::read, show_jobs},
          {"POST", "/api/jobs/*/abort", Access::write, abort_job},
          {"GET", "/api/jobs/*", Access::read, show_job, {"wait"}}};
}

HttpRoutes job_log_routes() {
  return {{"GET",
           "/api/jobs/*/logs",
           Access::read,
           job_logs,
           {"follow", "tail", "since_ms", "stdout_offset", "stderr_offset"}}};
}

HttpRoutes job_stream_routes() {
  return {{"POST", "/api/jobs/*/streams", Access::write, job_streams},
          {"POST", "/api/jobs/*/detach", Access::write, detach_job}};
}

}  // namespace berth::api
