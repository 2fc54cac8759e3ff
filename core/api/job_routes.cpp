#include "core/api/node/log_stream.hpp"
#include "core/api/resource_routes.hpp"
#include "core/model/frames.hpp"
#include "core/model/identity.hpp"
#include "core/model/requests.hpp"
#include "core/model/units.hpp"
#include "core/node/resolution.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

Json job_event(const Job& job) { return Json::object({{"job", to_json(job)}}); }
std::string job_frame(const Job& job) { return encode_frame(Channel::event, job_event(job).text()); }

Result<Feed> new_feed() { return std::make_shared<JobFeed>(BERTH_TRY(Flag::create())); }

/// Or has a reason to wait.
bool has_begun(const Job& job) { return job.outcome != Outcome::queued || !job.reason.empty(); }

Result<> submit(Daemon& daemon, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const std::string project = exchange.project_or_default();
  auto spec = BERTH_TRY(exchange.body_as<JobSpec>());
  BERTH_TRY(check_unresolved(spec));
  BERTH_TRY(validate(spec));
  if (!is_project_name(project)) return invalid(quote(project), " is not a project name: use a-z, 0-9, - and _");
  if (const auto image = daemon.images().find(spec.image); !image && image.error().status == Status::invalid)
    return image.error();
  if (const auto reach = reach_beyond_project(spec); reach && exchange.caller.scope == Scope::project) {
    return exchange.forbid("a project's token cannot ask for " + *reach);
  }
  BERTH_TRY(resolve_job(daemon, spec, exchange.parameter("project"), exchange.caller));
  spec.defaults = exchange.caller.scope == Scope::project ? Defaults::strict : Defaults::trusted;
  const Feed feed = BERTH_TRY(new_feed());
  const auto [job, attend] = BERTH_TRY(daemon.submit(project, std::move(spec), exchange.wants_frames(), feed));
  if (!exchange.wants_frames()) {
    return exchange.reply(201, to_json(BERTH_TRY(wait_for_job(exchange, *feed, wait ? has_ended : has_begun))));
  }
  BERTH_TRY(exchange.upgrade(job_frame(job)));
  BERTH_TRY(attend(exchange));
  return exchange.connection().write(job_frame(feed->latest()));
}

Result<> list_jobs(Daemon& daemon, Exchange& exchange) {
  return exchange.reply(200, to_json(daemon.jobs(exchange.parameter("project"))));
}

Result<> show_job(Daemon& daemon, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const Feed feed = BERTH_TRY(watch_named_job(daemon, exchange));
  return exchange.reply(200, to_json(wait ? BERTH_TRY(wait_for_job(exchange, *feed, has_ended)) : feed->latest()));
}

Result<> abort(Daemon& daemon, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<AbortRequest>());
  const auto signal = request.signal.empty() ? std::nullopt : std::optional(BERTH_TRY(parse_signal(request.signal)));
  BERTH_TRY(daemon.abort_job(exchange.subject, exchange.parameter("project"), signal));
  return exchange.reply_empty();
}

Result<> logs(Daemon& daemon, Exchange& exchange) {
  BERTH_TRY(exchange.flag("follow"));
  BERTH_TRY(log_start_of(exchange));
  const Feed feed = BERTH_TRY(watch_named_job(daemon, exchange));
  BERTH_TRY(exchange.begin_log());
  BERTH_TRY(daemon.send_job_log(exchange, *feed));
  return exchange.end_log(job_event(feed->latest()));
}

Result<> list_scopes(Daemon& daemon, Exchange& exchange) {
  const std::vector<Job> all = daemon.jobs({});
  const Scopes scopes = daemon.scopes();
  Json rows = Json::array();
  for (const auto& [name, limits] : scopes.config()) {
    const auto count = [&all, &scope = name](bool (*wanted)(const Job&)) {
      return std::count_if(all.begin(), all.end(),
                           [&](const Job& job) { return (scope == whole_node || job.scope == scope) && wanted(job); });
    };
    Json& row =
        rows.append(Json::object({{"name", name},
                                  {"concurrency", to_json(limits.concurrency)},
                                  {"running", scopes.slots_taken(name)},
                                  {"stale", count([](const Job& job) { return job.ended() && job.holds_slot; })},
                                  {"queued", count([](const Job& job) { return !job.ended() && !job.holds_slot; })}}));
    for (const Period period : periods) {
      const Spending spent = scopes.spent(name, period, now_ms());
      row.put(cat(name_of(period), "_budget"),
              limits.budgets.contains(period) ? Json(limits.budgets.at(period)) : Json());
      row.put(cat(name_of(period), "_spent"), spent.jobs);
      row.put(cat(name_of(period), "_resets_ms"), spent.until_ms);
    }
  }
  return exchange.reply(200, rows);
}

}  // namespace

Result<Feed> watch_named_job(Daemon& daemon, const Exchange& exchange) {
  Feed feed = BERTH_TRY(new_feed());
  BERTH_TRY(daemon.watch_job(exchange.subject, exchange.parameter("project"), feed));
  return feed;
}

Result<Job> wait_for_job(Exchange& exchange, JobFeed& feed, bool (*wanted)(const Job&)) {
  for (;;) {
    if (Job job = feed.latest(); wanted(job)) return job;
    std::array<pollfd, 2> watched{{{feed.fd(), POLLIN, 0}, {exchange.connection().fd(), POLLRDHUP, 0}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) return fail(Status::cancelled, "the client has gone");
  }
}

HttpRoutes job_routes(Daemon& daemon) {
  return {{"POST", "/api/jobs", Access::write, {"wait"}, on(daemon, submit)},
          {"GET", "/api/scopes", Access::read_node, {}, on(daemon, list_scopes)},
          {"GET", "/api/jobs", Access::read, {}, on(daemon, list_jobs)},
          {"POST", "/api/jobs/*/abort", Access::write, {}, on(daemon, abort)},
          {"GET",
           "/api/jobs/*/logs",
           Access::read,
           {"follow", "tail", "since_ms", "stdout_offset", "stderr_offset"},
           on(daemon, logs)},
          {"GET", "/api/jobs/*", Access::read, {"wait"}, on(daemon, show_job)}};
}

}  // namespace berth
