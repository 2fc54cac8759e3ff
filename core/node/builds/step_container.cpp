// SPDX-License-Identifier: Apache-2.0
#include "core/node/builds/step_container.hpp"

#include "core/model/syntax/names.hpp"
#include "core/node/backend_stream.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// The same for every step, so that it cannot make two builds differ.
constexpr const char* step_hostname = "berth-build";

class StepContainer {
 public:
  StepContainer(Node& node, const build::StepJob& job) : node_(node), job_(job) {}
  StepContainer(const StepContainer&) = delete;
  StepContainer& operator=(const StepContainer&) = delete;

  // It waits for the instance to go, since that may still be using the step's mounts. The root goes in its own time.
  ~StepContainer() {
    output_.reset();
    errors_.reset();
    const auto is_going = [this] { return node_.instances().knows(id_); };
    node_.loop().post([&node = node_, id = id_] {
      node.instances().remove(id);
      node.containers().remove(id);
    });
    for (const Deadline deadline = Deadline::in(10s); node_.ask(is_going) && deadline.pause(500us);) continue;
  }

  Result<> start() {
    news_ = std::make_shared<News>(News{BERTH_TRY(Flag::create())});
    Streams streams;
    for (const auto& [near, far] : {std::pair(&output_, &streams.output), std::pair(&errors_, &streams.errors)}) {
      Pipe pipe = BERTH_TRY(make_pipe());
      *near = std::move(pipe.read);
      *far = std::move(pipe.write);
    }
    LaunchRequest launch = BERTH_TRY(describe());
    launch.streams = std::move(streams);
    return node_.await<Result<>>([&](const auto& done) {
      plan_launch(node_.parts(), std::move(launch), [this, done](const Result<LaunchPlan>& plan) {
        plan ? record_and_start(*plan, done) : done(plan.error());
      });
    });
  }

  /// Passes its output on, until it has ended or the deadline comes.
  Result<> await_end(const Deadline& deadline) {
    // After its end, a stream that is silent for this long is held open only by a backend's mistake.
    constexpr int silence_ms = 1000;
    for (bool ended = false; !ended || output_ || errors_;) {
      std::array<pollfd, 4> watched{{{output_.get(), POLLIN, 0},
                                     {errors_.get(), POLLIN, 0},
                                     {ended ? -1 : news_->ended.fd(), POLLIN, 0},
                                     {deadline.cancel_fd, POLLIN, 0}}};
      if (::poll(watched.data(), watched.size(), ended ? silence_ms : -1) == 0) break;
      if (watched[3].revents != 0) return fail(Status::cancelled, "cancelled");
      if (watched[0].revents != 0) pass_on(output_, StepState::output);
      if (watched[1].revents != 0) pass_on(errors_, StepState::errors);
      ended = ended || watched[2].revents != 0;
    }
    return node_.ask([this] { return news_->outcome; });
  }

  Result<> write_changes(const Deadline& deadline, const PieceSink& send) {
    RootDiff request{{start_, id_}};
    request.container.id = new_id();
    return receive_from_backend(node_, backend_, operations::root_diff, " root " + id_, std::move(request),
                                [&](std::string_view piece) -> Result<> {
                                  BERTH_TRY(deadline.pause({}));
                                  return send(piece);
                                });
  }

 private:
  /// The loop's thread sets the outcome.
  struct News {
    Flag ended;
    Result<> outcome;
  };

  static Result<> outcome_of(const ExitRecord& exit) {
    if (exit.started && exit.code == 0) return {};
    if (!exit.started || !exit.code)
      return fail(Status::failed, exit.started ? "" : "it did not start: ", exit.message);
    const std::string why = exit.out_of_memory ? "it ran out of memory" : cat("it exited with code ", *exit.code);
    return Error{Status::failed, why, *exit.code, &build::step_failed};
  }

  Result<LaunchRequest> describe() {
    LaunchRequest launch{.id = id_, .spec = job_.spec, .project = job_.project};
    WorkloadSpec& spec = launch.spec;
    BERTH_TRY(validate(spec));
    policy::BackendRequirements requirements = policy::requirements_of(spec, job_.root->platform);
    requirements.features.insert(requirements.features.end(), {"lasting_root", "streams"});
    const BackendStatus backend = BERTH_TRY(node_.choose_backend(requirements));
    if (!contains(backend.operations, operations::root_diff.name))
      return fail(Status::unsupported, "backend ", backend.name, " cannot build, since it lacks ",
                  operations::root_diff.name);
    spec.backend = backend_ = backend.name;
    spec.no_log = contains(backend.features, "no_log");  // It may print a secret.
    if (!spec.network_host && contains(backend.features, "hostname")) spec.hostname = step_hostname;
    spec.unset_env = {"HOSTNAME"};
    is_unlimited_ = !job_.is_confined && contains(backend.features, "no_default_limits");
    const std::string& digest = job_.root->manifest.digest;
    launch.image = node_.images().find(ImageId{cat(default_registry, "/library/", step_hostname, '@', digest), digest});
    launch.trusted_as = job_.base;
    launch.names.extra_hosts = job_.extra_hosts;
    launch.defaults = job_.is_confined ? Defaults::strict : Defaults::trusted;
    return launch;
  }

  /// On the loop's thread.
  void record_and_start(LaunchPlan plan, const std::function<void(Result<>)>& done) {
    const NodeParts& parts = node_.parts();
    plan.request.lasting_root = plan.record.container = id_;
    plan.record.is_build_step = true;
    plan.request.no_default_limits = is_unlimited_;
    start_ = plan.request;
    start_.streams.reset();
    start_.network.reset();
    parts.containers.add({.id = id_,
                          .service = "_build/" + id_,
                          .backend = backend_,
                          .image_digest = plan.record.image_digest,
                          .has_root = true});
    store::Changes changes = parts.containers.changes_for(id_);
    changes.push_back(store::Change::put(id_, plan.record));
    const auto end = [news = news_](Result<> outcome) {
      news->outcome = std::move(outcome);
      news->ended.raise();
    };
    const auto doubt = [end](const std::string& reason, bool lasting) {
      if (lasting) end(fail(Status::failed, reason));
    };
    const runtime::Instances::Observer observer{.ended = [end](const ExitRecord& exit) { end(outcome_of(exit)); },
                                                .doubt = doubt};
    parts.write(std::move(changes), [&parts, plan = std::move(plan), observer, done](const Result<>& written) mutable {
      written ? parts.instances.start(plan.record, plan.request, observer) : parts.network.release(plan.record.id);
      plan.request.streams.reset();
      done(written);
    });
  }

  void pass_on(Fd& stream, StepState which) const {
    std::array<char, size_t{64} << 10> buffer;
    const ssize_t count = ::read(stream.get(), buffer.data(), buffer.size());
    count > 0 ? job_.print(which, {buffer.data(), static_cast<size_t>(count)}) : stream.reset();
  }

  Node& node_;
  const build::StepJob& job_;
  const std::string id_ = new_id();
  std::string backend_;
  bool is_unlimited_ = false;
  StartRequest start_;
  std::shared_ptr<News> news_;
  Fd output_;
  Fd errors_;
};

}  // namespace

Result<> run_step(Node& node, const build::StepJob& job, const Deadline& deadline,
                  const build::StepRunner::TakeChanges& take) {
  BERTH_TRY(deadline.pause({}));
  StepContainer container(node, job);
  BERTH_TRY(container.start());
  BERTH_TRY(container.await_end(deadline));
  return take(std::bind_front(&StepContainer::write_changes, &container, deadline));
}

}  // namespace berth::node
