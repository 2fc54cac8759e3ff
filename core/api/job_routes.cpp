#include "core/api/attachment.hpp"
#include "core/api/log_stream.hpp"
#include "core/api/routes.hpp"
#include "core/model/frames.hpp"
#include "core/model/identity.hpp"
#include "core/model/requests.hpp"
#include "core/model/units.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using Feed = std::shared_ptr<JobFeed>;

std::string job_frame(const Job& job) {
  return encode_frame(Channel::event, Json::object({{"job", to_json(job)}}).text());
}

Result<Feed> new_feed() { return std::make_shared<JobFeed>(BERTH_TRY(Flag::create())); }

/// A feed of the job that the path names.
Result<Feed> watch(Node& node, const Exchange& exchange) {
  const Feed feed = BERTH_TRY(new_feed());
  return node.ask([&]() -> Result<Feed> {
    node.jobs().watch(BERTH_TRY(node.jobs().find(exchange.subject, exchange.parameter("project"))).id, feed);
    return feed;
  });
}

Result<Job> wait_for(Exchange& exchange, JobFeed& feed, bool (*wanted)(const Job&)) {
  for (;;) {
    if (Job job = feed.latest(); wanted(job)) return job;
    std::array<pollfd, 2> watched{{{feed.fd(), POLLIN, 0}, {exchange.connection().fd(), POLLRDHUP, 0}}};
    ::poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) return fail(Status::cancelled, "the client has gone");
  }
}

bool has_ended(const Job& job) { return job.ended(); }
/// Or has a reason to wait.
bool has_begun(const Job& job) { return job.outcome != Outcome::queued || !job.reason.empty(); }

Result<> send_job_log(Node& node, Exchange& exchange, JobFeed& feed, const LogStart& start, bool follow) {
  return send_logs(node, exchange, start, feed.fd(), [&] {
    const Job job = feed.latest();
    return LogSources{{Strings{job.instance.empty() ? job.id : job.instance}}, job.ended() || !follow};
  });
}

Result<> submit(Node& node, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  JobOrder order{exchange.project_or_default(), BERTH_TRY(exchange.body_as<JobSpec>()), {}, BERTH_TRY(new_feed())};
  BERTH_TRY(validate(order.spec));
  if (!is_project_name(order.project))
    return invalid(quote(order.project), " is not a project name: use a-z, 0-9, - and _");
  if (const auto image = node.images().find(order.spec.image); !image && image.error().status == Status::invalid)
    return image.error();
  if (const auto reach = reach_beyond_project(order.spec); reach && exchange.caller.scope == Scope::project) {
    return exchange.forbid("a project's token cannot ask for " + *reach);
  }
  const Feed feed = order.feed;
  ClientStreams streams;
  if (const WorkloadSpec& spec = order.spec; exchange.wants_frames()) {
    std::tie(streams, order.streams) = BERTH_TRY(ClientStreams::open(spec.open_stdin, spec.tty.has_value()));
  }
  const AcceptedJob accepted = BERTH_TRY(node.await<Result<AcceptedJob>>(
      [&](auto done) { node.jobs().submit(std::exchange(order, {}), std::move(done)); }));
  if (!exchange.wants_frames()) {
    return exchange.reply(201, to_json(BERTH_TRY(wait_for(exchange, *feed, wait ? has_ended : has_begun))));
  }
  BERTH_TRY(exchange.upgrade(job_frame(accepted.job)));
  const auto ended = [&feed] { return feed->latest().ended(); };
  BERTH_TRY(accepted.attached ? streams.carry(exchange.connection(), feed->fd(), ended)
                              : send_job_log(node, exchange, *feed, {}, true));
  return exchange.connection().write(job_frame(feed->latest()));
}

Result<> list(Node& node, Exchange& exchange) {
  return exchange.reply(200, to_json(node.ask([&] { return node.jobs().list(exchange.parameter("project")); })));
}

Result<> show(Node& node, Exchange& exchange) {
  const bool wait = BERTH_TRY(exchange.flag("wait"));
  const Feed feed = BERTH_TRY(watch(node, exchange));
  return exchange.reply(200, to_json(wait ? BERTH_TRY(wait_for(exchange, *feed, has_ended)) : feed->latest()));
}

Result<> abort(Node& node, Exchange& exchange) {
  const auto request = BERTH_TRY(exchange.body_as<AbortRequest>());
  const auto signal = request.signal.empty() ? std::nullopt : std::optional(BERTH_TRY(parse_signal(request.signal)));
  BERTH_TRY(node.ask([&]() -> Result<> {
    return node.jobs().abort(BERTH_TRY(node.jobs().find(exchange.subject, exchange.parameter("project"))).id, signal);
  }));
  return exchange.reply_empty();
}

Result<> logs(Node& node, Exchange& exchange) {
  const bool follow = BERTH_TRY(exchange.flag("follow"));
  const LogStart start = BERTH_TRY(log_start_of(exchange));
  const Feed feed = BERTH_TRY(watch(node, exchange));
  BERTH_TRY(exchange.wants_frames() ? exchange.upgrade() : exchange.begin_stream("application/octet-stream"));
  BERTH_TRY(send_job_log(node, exchange, *feed, start, follow));
  return exchange.wants_frames() ? exchange.connection().write(job_frame(feed->latest())) : exchange.send_piece({});
}

Json scope_rows(const Jobs& jobs) {
  const std::vector<Job> all = jobs.list({});
  Json rows = Json::array();
  for (const auto& [name, limits] : jobs.scopes().config()) {
    const auto count = [&all, &scope = name](bool (*wanted)(const Job&)) {
      return std::count_if(all.begin(), all.end(),
                           [&](const Job& job) { return (scope == whole_node || job.scope == scope) && wanted(job); });
    };
    Json& row =
        rows.append(Json::object({{"name", name},
                                  {"concurrency", to_json(limits.concurrency)},
                                  {"running", jobs.scopes().slots_taken(name)},
                                  {"stale", count([](const Job& job) { return job.ended() && job.holds_slot; })},
                                  {"queued", count([](const Job& job) { return !job.ended() && !job.holds_slot; })}}));
    for (const Period period : periods) {
      const Spending spent = jobs.scopes().spent(name, period, now_ms());
      row.put(cat(name_of(period), "_budget"),
              limits.budgets.contains(period) ? Json(limits.budgets.at(period)) : Json());
      row.put(cat(name_of(period), "_spent"), spent.jobs);
      row.put(cat(name_of(period), "_resets_ms"), spent.until_ms);
    }
  }
  return rows;
}

Result<> scopes(Node& node, Exchange& exchange) {
  return exchange.reply(200, node.ask([&node] { return scope_rows(node.jobs()); }));
}

}  // namespace

HttpRoutes job_routes(Node& node) {
  return {{"POST", "/api/jobs", Access::write, {"wait"}, on(node, submit)},
          {"GET", "/api/scopes", Access::read_node, {}, on(node, scopes)},
          {"GET", "/api/jobs", Access::read, {}, on(node, list)},
          {"POST", "/api/jobs/*/abort", Access::write, {}, on(node, abort)},
          {"GET",
           "/api/jobs/*/logs",
           Access::read,
           {"follow", "tail", "since_ms", "stdout_offset", "stderr_offset"},
           on(node, logs)},
          {"GET", "/api/jobs/*", Access::read, {"wait"}, on(node, show)}};
}

}  // namespace berth
