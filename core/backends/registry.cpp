// SPDX-License-Identifier: Apache-2.0
#include "core/backends/registry.hpp"

#include "core/base/clock.hpp"
#include "core/base/log.hpp"
#include "core/model/syntax/platform.hpp"
#include "support/text.hpp"

namespace berth::backends {
namespace {

using namespace std::chrono_literals;

constexpr auto probe_time = 10s;
constexpr std::chrono::milliseconds probe_when_ready = 30s;
constexpr std::chrono::milliseconds first_retry = 250ms;
constexpr std::chrono::milliseconds slowest_retry = 5s;

/// Without listings the node would never learn how any work had ended. May be null.
const Error* why_it_cannot_list(const LoadedBackend& backend) {
  const FaultLog::Fault* fault = backend.dispatcher->faults.in(operations::list.name);
  return fault != nullptr && fault->error.is(backend_failing) ? &fault->error : nullptr;
}

}  // namespace

Result<> Registry::load(const ComputeConfig& config, const BackendEnvironment& environment) {
  environment_ = environment;
  const Admission admission = BERTH_TRY(survey(config));
  for (const std::string& warning : admission.warnings) log::warning(warning);
  default_backend_ = config.default_backend;
  floor_ = config.require;
  for (const Admitted& admitted : admission.backends) {
    const BackendStatus& status = admitted.status;
    if (status.state == BackendState::rejected) log::warning(status.path, " is rejected: ", status.reason);
    if (status.loaded()) BERTH_TRY(add(admitted).within("backend ", status.name));
  }
  list_anew(admission);
  return {};
}

void Registry::list_anew(const Admission& admission) {
  std::erase_if(statuses_, [](const BackendStatus& status) { return !status.loaded(); });
  for (const Admitted& admitted : admission.backends) {
    const BackendStatus& status = admitted.status;
    if (status.loaded()) continue;
    const LoadedBackend* loaded = find(status.name);
    if (loaded == nullptr || (status.state == BackendState::rejected && status_of(*loaded).path != status.path))
      statuses_.push_back(status);
  }
  std::ranges::stable_sort(statuses_, {}, &BackendStatus::name);
  for (size_t row = 0; row < statuses_.size(); ++row) {
    if (statuses_[row].loaded()) loaded_.at(statuses_[row].name).row = row;
  }
}

Result<WatchedPlugin> Registry::open(LoadedBackend& backend, const Admitted& admitted) {
  const std::string& name = admitted.status.name;
  const auto changed = [this, name, &backend](const std::string& id) {
    if (id.empty()) probe_soon(backend);
    if (changed_) changed_(name, id);
  };
  const auto changed_elsewhere = [this, changed](const std::string& id) { loop_.post([changed, id] { changed(id); }); };
  const auto lost = [this, changed, &backend] {
    has_lost_a_runner_ = true;
    loop_.post([changed, &backend] {
      backend.runner_lost_ms = now_ms();
      changed({});
    });
  };
  if (!backend.keepers && environment_.trial_folder.empty() && contains(admitted.manifest.services, "keeper")) {
    const keeper::KeeperSettings settings{environment_.helper_dir + "/berth-keeper",
                                          cat(environment_.data_dir, "/keepers/", name),
                                          environment_.data_dir + "/logs", environment_.open_files};
    backend.keepers = std::make_unique<keeper::Keepers>(settings, loop_, changed);
    BERTH_TRY(backend.keepers->recover());
  }
  const auto message = [this, name](const MessageRequest& said) {
    loop_.post([this, name, said] { message_(name, said); });
  };
  return open_backend(admitted, environment_,
                      {backend.keepers.get(), environment_.images, environment_.network, changed_elsewhere, message},
                      lost);
}

Result<> Registry::add(const Admitted& admitted) {
  // One that could not be opened keeps its place, since the keepers that were found refer to it.
  LoadedBackend& backend = loaded_[admitted.status.name];
  backend.dispatcher = std::make_unique<Dispatcher>(BERTH_TRY(open(backend, admitted)), loop_);
  backend.dispatcher->faults.changed = [this, &backend] {
    update_status(backend);
    if (why_it_cannot_list(backend) != nullptr && backend.probe_delay == 0ms) probe_soon(backend);
  };
  backend.row = statuses_.size();
  statuses_.emplace_back();
  take_on(backend, admitted);
  return {};
}

void Registry::replace(LoadedBackend& backend, const Admitted& admitted, const std::function<void(Result<>)>& done) {
  auto plugin = open(backend, admitted);
  if (!plugin) return done(plugin.error());
  backend.dispatcher->replace(plugin.take(), [this, &backend, admitted, done](const Result<>& replaced) {
    if (replaced) take_on(backend, admitted);
    done(replaced);
  });
}

void Registry::take_on(LoadedBackend& backend, const Admitted& admitted) {
  backend.admitted = admitted;
  backend.manifest = admitted.manifest;
  backend.probed.reset();
  BackendStatus& status = statuses_[backend.row];
  Strings features = std::move(status.features);  // For the work that is under way.
  status = admitted.status;
  status.features = std::move(features);
  probe(backend);
  if (changed_) changed_(status.name, {});
}

void Registry::reload(const ComputeConfig& config, const Admission& admission, const std::set<std::string>& busy,
                      const std::function<void(std::vector<BackendChange>)>& done) {
  using enum BackendChange::Kind;
  for (const std::string& warning : admission.warnings) log::warning(warning);
  struct Progress {
    std::map<std::string, BackendChange> changes;
    size_t unfinished = 1;
  };
  const auto progress = std::make_shared<Progress>();
  const auto finish_one = [=, this, usual = config.default_backend] {
    if (--progress->unfinished > 0) return;
    if (usual.empty() || find(usual) != nullptr) default_backend_ = usual;
    list_anew(admission);
    std::vector<BackendChange> changes;
    for (const auto& [name, change] : progress->changes) changes.push_back(change);
    report_reload(std::move(changes), done);
  };
  for (const std::string& name : policy::loaded_names(statuses_))
    progress->changes[name] = {name, kept, "it is no longer installed or allowed, and stays until the daemon restarts"};
  for (const Admitted& admitted : admission.backends) {
    const BackendStatus& status = admitted.status;
    const auto record = [progress, name = status.name](BackendChange::Kind change, const Result<>& outcome) {
      progress->changes[name] = {name, outcome ? change : failed, outcome ? "" : outcome.error().message};
    };
    LoadedBackend* backend = find(status.name);
    const auto is_known = [&status](const BackendStatus& it) {
      return it.path == status.path && it.reason == status.reason;
    };
    if (!status.loaded()) {
      if (status.state == BackendState::rejected && std::ranges::none_of(statuses_, is_known))
        record(failed, invalid(status.path, " is rejected: ", status.reason));
    } else if (backend == nullptr) {
      record(added, add(admitted));
    } else if (backend->admitted.is_like(admitted)) {
      record(unchanged, {});
    } else if (busy.contains(status.name)) {
      record(failed, fail(Status::conflict, "the backend carries the streams of an attached job; try again later"));
    } else {
      ++progress->unfinished;
      replace(*backend, admitted, [record, finish_one](const Result<>& outcome) {
        record(replaced, outcome);
        finish_one();
      });
    }
  }
  finish_one();
}

void Registry::report_reload(std::vector<BackendChange> changes,
                             const std::function<void(std::vector<BackendChange>)>& done) {
  using enum BackendChange::Kind;
  for (BackendChange& it : changes) {
    if (it.change != added && it.change != replaced) continue;
    const BackendStatus& status = status_of(*find(it.name));
    if (status.state == BackendState::probing)
      return after_next_probe([this, changes, done] { report_reload(changes, done); });
    if (status.state != BackendState::ready) it.reason = policy::describe_state(status);
  }
  done(std::move(changes));
}

void Registry::signal_past(const LoadedBackend& backend, const StopRequest& request) {
  if (keeper::Keepers* keepers = backend.keepers.get())
    signals_.submit([keepers, request] { (void)keepers->stop(request, Deadline::in(1s)); });
}

// Not at once, or a plugin that crashes in its probe would spin. Nor is one that keeps failing tried any faster.
void Registry::probe_soon(LoadedBackend& backend) {
  const bool crashes = backend.probe_delay > 0ms && now_ms() - backend.runner_lost_ms < first_retry.count();
  if (backend.next_probe && !crashes) backend.next_probe = loop_.after(100ms, [this, &backend] { probe(backend); });
}

void Registry::probe(LoadedBackend& backend) {
  backend.next_probe.reset();
  // No instance id has a space.
  if (why_it_cannot_list(backend) != nullptr)
    backend.dispatcher->call(operations::list, " trial", {}, probe_time, [](const Result<ListReply>& /*listing*/) {});
  backend.dispatcher->call(operations::probe, " probe", {}, probe_time, [this, &backend](Result<ProbeReply> reply) {
    backend.probed = reply ? held_to_floor(backend, *reply) : ProbeReply{.reason = reply.error().message};
    const bool ready = reply && reply->ready && why_it_cannot_list(backend) == nullptr;
    backend.probe_delay = ready ? 0ms : std::clamp(backend.probe_delay * 2, first_retry, slowest_retry);
    backend.next_probe =
        loop_.after(ready ? probe_when_ready : backend.probe_delay, [this, &backend] { probe(backend); });
    update_status(backend);
  });
}

ProbeReply Registry::held_to_floor(const LoadedBackend& backend, ProbeReply reply) {
  Strings missing = floor_;
  std::erase_if(missing, [&](const std::string& feature) {
    return contains(reply.features, feature) || (feature == "options" && !backend.manifest.options_schema.empty());
  });
  if (!reply.ready || missing.empty()) return reply;
  ProbeReply verdict{.reason = cat("the backend lacks ", join(missing), ", which compute.require lists"),
                     .remedy = "leave it out of compute.allow"};
  meets_floor_ = invalid("backend ", backend.manifest.name, ": ", verdict.reason, "; ", verdict.remedy);
  return verdict;
}

void Registry::update_status(LoadedBackend& backend) {
  if (!backend.probed) return;
  const ProbeReply& reply = *backend.probed;
  const FaultLog::Fault* fault = backend.dispatcher->faults.oldest();
  const Error* blind = why_it_cannot_list(backend);
  const BackendState state = reply.ready && blind == nullptr ? BackendState::ready : BackendState::unavailable;
  const std::string reason = !reply.ready ? reply.reason.empty() ? "the backend's probe gave no reason" : reply.reason
                             : blind != nullptr ? blind->message
                             : fault != nullptr ? fault->error.message
                                                : backend.admitted.status.reason;
  BackendStatus& status = statuses_[backend.row];
  status.failing = state == BackendState::ready && fault != nullptr;
  if (state != status.state || reason != status.reason) {
    log::write(reason.empty() ? LogLevel::info : LogLevel::warning,
               cat("backend ", status.name, " is ", status.failing ? "failing" : name_of(state),
                   reason.empty() ? "" : ": ", reason));
  }
  status.state = state;
  status.reason = reason;
  status.remedy = reply.ready ? "" : reply.remedy;
  status.features = reply.features;
  status.attributes = reply.attributes;
  if (reply.ready) {
    status.isolation = backend.manifest.isolation = reply.isolation.value_or(backend.admitted.manifest.isolation);
    status.operations = backend.admitted.status.operations;
    std::erase_if(status.operations, [&reply](const std::string& name) { return contains(reply.unsupported, name); });
  }
  // A probe that fails says nothing of what the backend is for.
  if (reply.ready || !reply.platforms.empty() || status.platforms.empty())
    status.platforms = reply.platforms.empty() ? Strings{node_platform()} : reply.platforms;
  if (!backend.manifest.options_schema.empty() && !contains(status.features, "options"))
    status.features.emplace_back("options");
  for (const auto& waiter : std::exchange(waiting_, {})) waiter();
}

bool Registry::any_needs(std::string_view service) const {
  return std::ranges::any_of(loaded_, [&](const auto& it) { return contains(it.second.manifest.services, service); });
}

LoadedBackend* Registry::find(const std::string& name) {
  const auto found = loaded_.find(name);
  return found != loaded_.end() && found->second.dispatcher ? &found->second : nullptr;
}

void Registry::choose(const policy::BackendRequirements& requirements,
                      const std::function<void(Result<LoadedBackend*>)>& done) {
  const auto choice = policy::choose_backend(statuses_, default_backend_, requirements);
  if (!choice) return done(choice.error());
  if (*choice) return done(find(**choice));
  after_next_probe([this, requirements, done] { choose(requirements, done); });
}

void Registry::close() {
  const Deadline deadline = Deadline::in(1s);
  for (auto& [name, backend] : loaded_) {
    if (backend.dispatcher) backend.dispatcher->close(deadline);
  }
}

}  // namespace berth::backends
