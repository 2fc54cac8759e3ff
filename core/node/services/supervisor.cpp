// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/supervisor.hpp"

#include <csignal>

#include "core/base/log.hpp"
#include "core/node/services/sharing.hpp"
#include "core/policy/services/containers.hpp"
#include "core/policy/services/planner.hpp"
#include "core/runtime/log_history.hpp"

namespace berth::node {
namespace {

using namespace std::chrono_literals;

/// For clients that looked a replica up just before it left the names and ports.
constexpr auto shortest_drain = 200ms;
/// Other nodes hear of that only from the controller.
constexpr auto shortest_drain_in_a_mesh = 1s;
constexpr auto post_start_time = 24h;
/// Or the grace period, if that is longer.
constexpr std::chrono::milliseconds pre_stop_time = 1min;
constexpr size_t kept_checks = 5;

}  // namespace

void Supervisor::note(policy::Service& service, const policy::Replica& replica, std::string_view event) {
  Json details = Json::object(
      {{"name", service.record.shown_name()}, {"replica", replica.replica}, {"instance", replica.instance}});
  if (replica.exit && replica.exit->code) details.put("exit_code", *replica.exit->code);
  if (replica.exit && replica.exit->out_of_memory) details.put("out_of_memory", true);
  parts_.events.emit(cat("replica.", event), service.record.project, details);
  services_.noticed(service);
}

backends::Dispatcher& Supervisor::backend_of(const policy::Replica& replica) const {
  return *parts_.registry.find(replica.backend)->dispatcher;
}

runtime::Instances::Observer Supervisor::observer_of(const std::string& key, const std::string& id) {
  const auto ended = [this, key, id](const ExitRecord& exit) {
    on_ended(services_.at(key), *services_.replica(key, id), exit);
  };
  const auto unknown = [this, key, id] {
    services_.replica(key, id)->life = policy::Replica::Life::unknown;
    note(services_.at(key), *services_.replica(key, id), "unknown");
  };
  const auto running = [this, key, id](const NetworkStatus& where) {
    services_.replica(key, id)->own = where;
    on_running(services_.at(key), *services_.replica(key, id));
  };
  const auto doubt = [this, key, id](const std::string& reason, bool lasting) {
    policy::Replica& replica = *services_.replica(key, id);
    std::tie(replica.doubt, replica.unanswered) = std::tie(reason, lasting);
    services_.wake(services_.at(key).record.project);
  };
  const auto message = [this, key, id](const std::string& text) {
    if (policy::Replica* replica = services_.replica(key, id)) replica->message = text;
    parts_.changed();
  };
  return {running, ended, unknown, doubt, message, std::chrono::milliseconds(policy::shortest_life_ms)};
}

void Supervisor::on_running(policy::Service& service, policy::Replica& replica) {
  replica.life = policy::Replica::Life::running;
  if (replica.started_ms == 0) {
    replica.started_ms = parts_.clock.wall_ms();
    parts_.store.write_lazily({store::Change::put<ReplicaRecord>(replica.instance, replica)});
    services_.announce(service.record, replica, "start");
  }
  note(service, replica, "running");
  if (replica.dismissed || replica.paused || parts_.shutting_down) return;
  if (replica.hooks_due && !tasks_.contains(replica.instance)) run_post_start(service, replica);
  if (replica.healthcheck && !monitors_.contains(replica.instance)) watch_health(replica);
}

void Supervisor::watch_health(const policy::Replica& replica) {
  const auto changed = [this, key = replica.service, id = replica.instance](const runtime::HealthReading& reading) {
    policy::Replica& checked = *services_.replica(key, id);
    const ServiceRecord& record = services_.at(key).record;
    const Health shown = policy::health_of(record, checked);
    const bool news = std::exchange(checked.health, reading.health) != reading.health;
    checked.check_failure = reading.failure;
    if (news && reading.health == Health::unhealthy)
      log::warning("service ", key, ", replica ", checked.replica, ": the health check is failing: ", reading.failure);
    if (std::exchange(checked.unconfirmed, reading.unconfirmed) != reading.unconfirmed || news)
      parts_.store.write_lazily({store::Change::put<ReplicaRecord>(id, checked)});
    if (const Health now = policy::health_of(record, checked); now != shown)
      services_.announce(record, checked, cat("health_status: ", name_of(now)));
    news ? note(services_.at(key), checked, name_of(reading.health)) : services_.wake(services_.at(key).record.project);
  };
  const auto checked = [this, key = replica.service, id = replica.instance](policy::CheckRun run, int failures) {
    policy::Replica& own = *services_.replica(key, id);
    if (own.checks.size() == kept_checks) own.checks.erase(own.checks.begin());
    own.checks.push_back(std::move(run));
    own.failed_checks = failures;
  };
  monitors_[replica.instance] =
      std::make_unique<runtime::HealthMonitor>(parts_.loop, backend_of(replica), replica, changed, checked);
}

void Supervisor::set_paused(policy::Service& service, policy::Replica& replica, bool paused) {
  replica.paused = paused;
  monitors_.erase(replica.instance);
  if (!paused && replica.healthcheck && replica.running()) watch_health(replica);
  services_.announce(service.record, replica, paused ? "pause" : "unpause");
  note(service, replica, paused ? "paused" : "unpaused");
}

void Supervisor::run_post_start(const policy::Service& service, const policy::Replica& replica) {
  const auto done = [this, key = replica.service, id = replica.instance](const runtime::CommandOutcome& outcome) {
    if (!outcome.passed) {
      tasks_[id] =
          parts_.clock.after(1000, [this, key, id] { run_post_start(services_.at(key), *services_.replica(key, id)); });
      return;
    }
    policy::Replica& hooked = *services_.replica(key, id);
    hooked.hooks_due = false;
    if (!*outcome.passed) hooked.hook_error = "the post_start hook failed: " + outcome.detail;
    parts_.store.write_lazily({store::Change::put<ReplicaRecord>(id, hooked)});
    services_.wake(services_.at(key).record.project);
  };
  const std::vector<Hook>& hooks = service.version(replica.revision).spec.post_start;
  if (hooks.empty()) return done({true});
  tasks_[replica.instance] =
      runtime::run_hooks(parts_.loop, backend_of(replica), replica.exec, hooks, post_start_time, done);
}

void Supervisor::on_ended(policy::Service& service, policy::Replica& replica, const ExitRecord& exit) {
  const std::string id = replica.instance;
  monitors_.erase(id);
  tasks_.erase(id);
  replica.exit = exit;
  replica.paused = false;
  replica.unwatched = replica.life == policy::Replica::Life::unknown || replica.shut_down;
  // A start that a daemon or a backend dropped says nothing of the service. It is owed, whatever the restart policy.
  const std::optional<Error> outage = parts_.instances.outage(id);
  const bool dropped = !exit.started && outage;
  replica.dismissed |= dropped || (!exit.started && replica.unwatched);
  if (dropped) services_.hold_off(replica.service, Error{Status::unavailable, exit.message, 0, outage->cause});
  // A program that is meant to end has worked if it ended well.
  replica.proven |= exit.code == 0 && !replica.dismissed && !replica.shut_down &&
                    service.record.policy.restart.when != RestartWhen::always;
  // A borrower would keep its network, without the limits on egress that go with the instance.
  if (const auto address = Address::parse(replica.address);
      address && is_borrowed(services_.all(), service.record.project, id))
    parts_.network.unwire(*address);
  if (exit.out_of_memory ||
      (!replica.succeeded() && !replica.dismissed && !replica.shut_down && !service.record.standalone))
    log::warning("service ", replica.service, ", replica ", replica.replica, ": ", policy::describe_exit(exit));
  if (exit.out_of_memory) services_.announce(service.record, replica, "oom");
  // One that is quick may end before anyone has heard that it runs.
  if (exit.started && replica.started_ms == 0) services_.announce(service.record, replica, "start");
  if (exit.started) services_.announce(service.record, replica, "die", {{"exitCode", cat(policy::exit_code_of(exit))}});
  if (exit.started && replica.dismissed && replica.stop_options.signal != SIGKILL)
    services_.announce(service.record, replica, "stop");
  note(service, replica, "exited");
  save_exit(replica.service, id);
}

// The backend keeps the exit record until ours is safe.
void Supervisor::save_exit(const std::string& key, const std::string& id) {
  exit_retries_.erase(id);
  const policy::Replica* replica = services_.replica(key, id);
  if (replica == nullptr) return parts_.instances.remove(id);
  parts_.write({store::Change::put<ReplicaRecord>(id, *replica)}, [this, key, id](const Result<>& written) {
    if (written) return parts_.instances.remove(id);
    exit_retries_[id] = parts_.clock.after(2000, [this, key, id] { save_exit(key, id); });
  });
}

void Supervisor::dismiss(policy::Service& service, policy::Replica& replica) {
  const std::string id = replica.instance;
  if (std::exchange(replica.dismissed, true) && replica.live()) return;
  monitors_.erase(id);
  tasks_.erase(id);
  note(service, replica, "stopping");
  if (replica.launching && replica.exec.id.empty()) return;  // It is about to be stored, as dismissed.
  parts_.write(
      {store::Change::put<ReplicaRecord>(id, replica)},
      [this, id, key = replica.service, change = parts_.network_sync.invalidate()](const Result<>& /*written*/) {
        if (const policy::Replica* still = services_.replica(key, id); still == nullptr || !still->live()) return;
        (void)parts_.network_sync.publish(change);
        drain(key, id);
      });
}

void Supervisor::shut_down(policy::Replica& replica) {
  if (replica.dismissed || std::exchange(replica.shut_down, true)) return;
  log::info("stopping service ", replica.service, ", replica ", replica.replica);
  monitors_.erase(replica.instance);
  stop(replica.service, replica.instance);
}

// With no other replica to take the new connections, waiting would only lengthen the outage.
void Supervisor::drain(const std::string& key, const std::string& id) {
  const policy::Service& service = services_.at(key);
  const policy::Replica& replica = *services_.replica(key, id);
  const auto others_serve = [this, key] {
    return network::is_served(services_.at(key), parts_.network_sync.mesh().view());
  };
  if (replica.started_ms == 0 || !others_serve()) return stop(key, id);
  const auto shortest =
      parts_.network_sync.mesh().view().peers.empty() || !service.placed() ? shortest_drain : shortest_drain_in_a_mesh;
  // On a backend's own network it has no address of ours, and so no connection that can be seen.
  tasks_[id] = drains_.begin({Address::parse(replica.address).value_or({}), Deadline::in(shortest),
                              Deadline::in(1ms * parts_.instances.grace_ms(id)), others_serve,
                              [this, key, id] { stop(key, id); }});
}

void Supervisor::stop(const std::string& key, const std::string& id) {
  const policy::Replica& replica = *services_.replica(key, id);
  const auto send = [this, key, id] {
    const policy::Replica& told = *services_.replica(key, id);
    if (!parts_.instances.knows(id)) return;
    const auto& [signal, grace_ms] = told.stop_options;
    services_.announce(services_.at(key).record, told, "kill",
                       {{"signal", cat(signal.value_or(parts_.instances.stop_signal_of(id)))}});
    (void)parts_.instances.stop(id, signal, grace_ms);
  };
  if (replica.pre_stop.empty() || replica.life != policy::Replica::Life::running ||
      replica.stop_options.signal == SIGKILL)
    return send();
  const auto time = std::max(pre_stop_time, 1ms * parts_.instances.grace_ms(id));
  tasks_[id] = runtime::run_hooks(parts_.loop, backend_of(replica), replica.exec, replica.pre_stop, time,
                                  [key, send](const runtime::CommandOutcome& outcome) {
                                    if (outcome.passed == false)
                                      log::warning("the pre_stop hook of service ", key, " failed: ", outcome.detail);
                                    send();
                                  });
}

void Supervisor::forget(policy::Service& service, const std::string& id) {
  const policy::Replica* found = services_.replica(service.record.key(), id);
  if (found == nullptr) return;
  const policy::Replica gone = *found;
  std::erase_if(service.replicas, [&gone](const policy::Replica& each) { return each.instance == gone.instance; });
  parts_.store.write_lazily({store::Change::erase<ReplicaRecord>(gone.instance)});
  Strings logs = gone.logs();
  bool container_is_used = false;
  for (const policy::Replica& other : service.replicas) {
    if (other.replica != gone.replica) continue;
    container_is_used = container_is_used || other.container == gone.container;
    for (const std::string& log : other.logs()) std::erase(logs, log);
  }
  for (const std::string& log : logs) runtime::remove_log(cat(parts_.log_root, '/', log));
  if (container_is_used || service.record.standalone) return;
  services_.announce(service.record, gone, "destroy");
  parts_.containers.remove(gone.container);
}

}  // namespace berth::node
