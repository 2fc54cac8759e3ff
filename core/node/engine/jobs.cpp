// SPDX-License-Identifier: Apache-2.0
#include "core/keeper/log_hold.hpp"
#include "core/node/engine/log_stream.hpp"
#include "core/node/engine/node_engine.hpp"

namespace berth::node {
namespace {

class NodeJobs : public engine::JobApi, NodeAccess {
 public:
  NodeJobs(engine::Engine& engine, NodeAccess access) : engine::JobApi(engine), NodeAccess(access) {}

  std::vector<Job> list(const std::string& project) override {
    return node.ask([&] { return table().list(project); });
  }

  std::vector<policy::ScopeStatus> scopes() override {
    return node.ask([this] { return table().book.scope_statuses(table().list({}), node.parts().clock.wall_ms()); });
  }

  Result<> abort(const std::string& id, const std::string& project, std::optional<int> signal) override {
    const bool obeys = member.has_controllers();
    return node.ask([&]() -> Result<> {
      const Job job = BERTH_TRY(table().find(id, project));
      if (obeys && !job.ended() && member.runner().has_job(job.id))
        return fail(Status::conflict, "job ", job.id, " was placed here by a controller; abort it there");
      return node.jobs().runner.stop(job.id, Outcome::aborted, signal);
    });
  }

  Result<> logs(engine::Client& client, engine::JobFeed& feed, const engine::LogOptions& request) override {
    auto sent = send_logs(node, client, request, feed.fd(), [&] {
      const Job job = feed.latest();
      return LogSources{{Strings{log_of(job)}}, job.ends_waits() || !request.follow};
    });
    if (sent && request.follow) sent = check_ended(feed.latest());
    if (!sent && request.resumes) (void)see_off(feed.latest());
    return sent;
  }

  Result<> attach_placed(engine::Client& client, engine::JobFeed& feed) override {
    return carry(client, node.ask([&] { return member.runner().take_streams(feed.latest().id); }).get(), feed);
  }

  void detach_placed(const Job& job) override {
    if (const auto streams = node.ask([&] { return member.runner().take_streams(job.id); })) streams->end_input();
    release_log(job);
  }

 private:
  JobTable& table() { return node.jobs().table; }

  /// Without streams, its output comes from its log.
  Result<> carry(engine::Client& client, ClientStreams* streams, engine::JobFeed& feed) {
    if (streams == nullptr) return logs(client, feed, {{.resumes = true}, true});
    streams->on_input_ended(
        [this, id = feed.latest().id] { node.loop().post([this, id] { node.jobs().runner.note_input_ended(id); }); });
    auto carried = streams->carry(client, feed.fd(), [&feed] { return feed.latest().ends_waits(); });
    if (carried) carried = check_ended(feed.latest());
    if (carried && node.registry().has_lost_a_runner()) carried = check_streams_held(feed.latest());
    if (!carried && see_off(feed.latest())) streams->end_input();
    return carried;
  }

  static Result<> check_ended(const Job& job) {
    BERTH_TRY(engine::check_answered(job));
    return job.ended() ? Result<>() : fail(Status::unavailable, "job ", job.id, " has not ended after all");
  }

  /// Streams that no keeper carries may have gone with a runner, and that looks like their end.
  Result<> check_streams_held(const Job& job) {
    return node.ask([&]() -> Result<> {
      const backends::LoadedBackend* backend = node.registry().find(job.backend);
      if (backend == nullptr || backend->keepers || job.charged_ms == 0 || backend->runner_lost_ms < job.charged_ms)
        return {};
      return fail(Status::failed, "some of the output of job ", job.id, " may be lost, since the process of backend ",
                  job.backend, " ended meanwhile; see `berth logs`");
    });
  }

  static std::string log_of(const Job& job) { return job.instance.empty() ? job.id : job.instance; }

  /// Lets the job go on without its client, and returns true, unless it may only be a controller that has gone.
  bool see_off(const Job& job) {
    if (node.ask([&] { return member.runner().has_job(job.id); })) return false;
    release_log(job);
    return true;
  }

  void release_log(const Job& job) {
    if (!job.ended()) keeper::LogHold(cat(node.parts().log_root, '/', log_of(job))).release();
  }

  Result<Submitted> accept(const std::string& project, JobSpec spec, bool attached, const engine::Feed& feed) override {
    JobRequest request{project, std::move(spec), {}, feed};
    auto streams = std::make_shared<ClientStreams>();
    if (attached) std::tie(*streams, request.streams) = BERTH_TRY(ClientStreams::open_for(request.spec));
    const AcceptedJob accepted = BERTH_TRY(node.await<Result<AcceptedJob>>(
        [&](auto done) { node.jobs().admission.submit(std::exchange(request, {}), std::move(done)); }));
    if (!accepted.attached) streams.reset();
    return Submitted{accepted.job, feed,
                     [this, streams, feed](engine::Client& client) { return carry(client, streams.get(), *feed); }};
  }

  Result<> add_feed(const std::string& id, const std::string& project, const engine::Feed& feed) override {
    return node.ask([&]() -> Result<> {
      table().watch(BERTH_TRY(table().find(id, project)).id, feed);
      return {};
    });
  }
};

}  // namespace

std::unique_ptr<engine::JobApi> make_job_api(engine::Engine& engine, NodeAccess access) {
  return std::make_unique<NodeJobs>(engine, access);
}

}  // namespace berth::node
