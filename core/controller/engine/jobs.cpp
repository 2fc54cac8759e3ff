// SPDX-License-Identifier: Apache-2.0
#include "core/controller/engine/controller_engine.hpp"
#include "core/store/disk.hpp"

namespace berth::controller {
namespace {

constexpr std::chrono::seconds time_to_start{30};

bool has_left_the_queue(const Job& job) { return job.outcome != Outcome::queued; }
bool may_have_output(const Job& job) { return !job.instance.empty() && job.outcome != Outcome::refused; }

class ControllerJobs : public engine::JobApi, ControllerAccess {
 public:
  ControllerJobs(engine::Engine& engine, const ControllerAccess& access)
      : engine::JobApi(engine), ControllerAccess(access) {}

  std::vector<Job> list(const std::string& project) override {
    return controller.ask([&] { return policy::list_jobs(plane().state.jobs.all(), std::identity{}, project); });
  }

  std::vector<policy::ScopeStatus> scopes() override {
    const std::vector<Job> all = list({});
    return controller.ask([&] { return plane().jobs.book().scope_statuses(all, now_ms()); });
  }

  Result<> abort(const std::string& id, const std::string& project, std::optional<int> signal) override {
    return order([&]() -> Result<> { return plane().jobs.abort(BERTH_TRY(find(id, project)).id, signal); });
  }

  Result<> logs(engine::Client& client, engine::JobFeed& feed, const engine::LogOptions& asked) override {
    const Job job = asked.follow ? BERTH_TRY(feed.wait_until(has_left_the_queue, client)) : feed.latest();
    const NodeRequest request{job.node, "GET", cat("/api/jobs/", job.instance, "/logs"), log_query(asked), true};
    while (may_have_output(job)) {
      const auto response = node_client->open(client.caller, request);
      if (response) {
        // The client sends nothing more, so its socket becomes readable only when it leaves.
        response->connection->set_deadline({.cancel_fd = client.connection.fd()});
        const auto sent = response->drain_output(std::bind_front(&engine::Client::write, &client));
        if (!sent && sent.error().status != Status::not_found) return sent.error();
        if (!sent && asked.resumes && job.outcome != Outcome::never_started) return missing_lines(sent.error());
        break;
      }
      if (!asked.follow || feed.latest().ended()) return missing_lines(response.error());
      BERTH_TRY(client.pause(log_retry));
    }
    if (asked.follow) BERTH_TRY(feed.wait_until(&Job::ended, client));
    return {};
  }

  Result<> attach_placed(engine::Client& client, engine::JobFeed& feed) override {
    auto carried = carry(client, feed);
    if (!carried && !client.pause({})) detach(client.caller, feed);
    return carried;
  }

 private:
  /// Otherwise the node would keep the job waiting for a while, in case it is only this controller that has gone.
  void detach(const engine::Caller& caller, engine::JobFeed& feed) {
    for (const Deadline deadline = Deadline::in(time_to_start); !has_left_the_queue(feed.latest());) {
      if (!deadline.wait(feed.fd())) return;
    }
    const Job job = feed.latest();
    if (job.ended()) return;
    if (const auto response = node_client->open(caller, {job.node, "POST", cat("/api/jobs/", job.instance, "/detach")}))
      (void)response->json();
  }

  Result<> carry(engine::Client& client, engine::JobFeed& feed) {
    const Job job = BERTH_TRY(feed.wait_until(has_left_the_queue, client));
    if (!may_have_output(job)) return {};
    const auto response =
        node_client->open(client.caller, {job.node, "POST", cat("/api/jobs/", job.instance, "/streams"), {}, true});
    const auto carried = response ? response->carry(client, true) : response.error();
    // The client then follows the log by itself, as it does when a node restarts under it.
    if (!carried && carried.error().status != Status::not_found) return carried.error();
    BERTH_TRY(feed.wait_until(&Job::ended, client));
    return {};
  }

  /// On the loop's thread.
  [[nodiscard]] Result<Job> find(const std::string& id, const std::string& project) const {
    return policy::find_job(plane().state.jobs.all(), std::identity{}, id, project);
  }

  Result<Submitted> accept(const std::string& project, JobSpec spec, bool attached, const engine::Feed& feed) override {
    const Result<> room = store::check_disk(controller.config().data_dir);
    const auto image = traits_of(find_image(spec, spec.platform));
    if (image) await_node_info();
    const Job job = BERTH_TRY(order([&] {
      auto submitted = plane().jobs.submit(project, spec,
                                           !image  ? image.error()
                                           : !room ? room.error()
                                                   : Result<ImageTraits>(image->first),
                                           attached);
      if (submitted) plane().jobs.watch(submitted->id, feed);
      return submitted;
    }));
    return Submitted{job, feed, [this, feed](engine::Client& client) { return attach_placed(client, *feed); }};
  }

  Result<> add_feed(const std::string& id, const std::string& project, const engine::Feed& feed) override {
    return controller.ask([&]() -> Result<> {
      plane().jobs.watch(BERTH_TRY(find(id, project)).id, feed);
      return {};
    });
  }
};

}  // namespace

std::unique_ptr<engine::JobApi> make_job_api(engine::Engine& engine, const ControllerAccess& access) {
  return std::make_unique<ControllerJobs>(engine, access);
}

}  // namespace berth::controller
