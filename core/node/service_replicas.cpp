// Services: one replica's life, from the start of its instance until it is forgotten.
#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "core/node/services.hpp"
#include "core/node/sharing.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

/// For clients that looked a replica up just before it left the names and ports.
constexpr auto shortest_drain = 200ms;
/// Other nodes hear of that only from the controller.
constexpr auto shortest_drain_in_a_mesh = 1s;
constexpr auto post_start_time = 24h;
/// Or the grace period, if that is longer.
constexpr std::chrono::milliseconds pre_stop_time = 1min;

}  // namespace

Replica* Services::replica_of(const std::string& key, const std::string& id) {
  const auto service = services_.find(key);
  if (service == services_.end()) return nullptr;
  auto& replicas = service->second.replicas;
  const auto found =
      std::find_if(replicas.begin(), replicas.end(), [&id](const Replica& it) { return it.instance == id; });
  return found != replicas.end() ? &*found : nullptr;
}

void Services::note(const Service& service, const Replica& replica, std::string_view event) {
  Json details =
      Json::object({{"name", service.record.name}, {"replica", replica.replica}, {"instance", replica.instance}});
  if (replica.exit && replica.exit->code) details.put("exit_code", *replica.exit->code);
  parts_.events.emit(cat("replica.", event), service.record.project, details);
  wake(service.record.project);
}

Dispatcher& Services::backend_of(const Replica& replica) const {
  return *parts_.registry.find(replica.backend)->dispatcher;
}

Instances::Observer Services::observer_of(const std::string& key, const std::string& id) {
  const auto ended = [this, key, id](const ExitRecord& exit) {
    on_ended(services_.at(key), *replica_of(key, id), exit);
  };
  const auto unknown = [this, key, id] {
    replica_of(key, id)->life = Replica::Life::unknown;
    note(services_.at(key), *replica_of(key, id), "unknown");
  };
  const auto running = [this, key, id](const Whereabouts& where) {
    replica_of(key, id)->own = where;
    on_running(services_.at(key), *replica_of(key, id));
  };
  return {running, ended, unknown};
}

void Services::on_running(Service& service, Replica& replica) {
  replica.life = Replica::Life::running;
  if (replica.started_ms == 0) {
    replica.started_ms = now_ms();
    parts_.store.write_lazily({Change::put<ReplicaRecord>(replica.instance, replica)});
  }
  note(service, replica, "running");
  if (replica.dismissed) return;
  if (replica.hooks_due && !tasks_.contains(replica.instance)) run_post_start(service, replica);
  if (replica.healthcheck && !monitors_.contains(replica.instance)) watch_health(replica);
}

void Services::watch_health(const Replica& replica) {
  const auto changed = [this, key = replica.service, id = replica.instance](const HealthReading& reading) {
    Replica& checked = *replica_of(key, id);
    const bool news = std::exchange(checked.health, reading.health) != reading.health;
    checked.check_failure = reading.failure;
    if (std::exchange(checked.unconfirmed, reading.unconfirmed) != reading.unconfirmed || news)
      parts_.store.write_lazily({Change::put<ReplicaRecord>(id, checked)});
    news ? note(services_.at(key), checked, name_of(reading.health)) : wake(services_.at(key).record.project);
  };
  monitors_[replica.instance] = std::make_unique<HealthMonitor>(parts_.loop, backend_of(replica), replica, changed);
}

void Services::run_post_start(const Service& service, const Replica& replica) {
  const auto done = [this, key = replica.service, id = replica.instance](const CommandOutcome& outcome) {
    if (!outcome.passed) {
      tasks_[id] = parts_.loop.after(1s, [this, key, id] { run_post_start(services_.at(key), *replica_of(key, id)); });
      return;
    }
    Replica& hooked = *replica_of(key, id);
    hooked.hooks_due = false;
    if (!*outcome.passed) hooked.hook_error = "its post_start hook failed: " + outcome.detail;
    parts_.store.write_lazily({Change::put<ReplicaRecord>(id, hooked)});
    wake(services_.at(key).record.project);
  };
  const std::vector<Hook>& hooks = service.version(replica.revision).spec.post_start;
  if (hooks.empty()) return done({true});
  tasks_[replica.instance] = run_hooks(parts_.loop, backend_of(replica), replica.exec, hooks, post_start_time, done);
}

void Services::on_ended(Service& service, Replica& replica, const ExitRecord& exit) {
  const std::string id = replica.instance;
  monitors_.erase(id);
  tasks_.erase(id);
  replica.exit = exit;
  replica.unwatched = replica.life == Replica::Life::unknown;
  // A start that a daemon or a backend dropped says nothing of the service. It is owed, whatever the restart policy.
  const bool dropped = !exit.started && parts_.instances.met_outage(id);
  replica.dismissed |= dropped || (!exit.started && replica.unwatched);
  if (dropped) hold_off(replica.service, fail(Status::unavailable, exit.message));
  // A program that is meant to end has worked if it ended well.
  replica.proven |= exit.code == 0 && !replica.dismissed && service.record.policy.restart.when != RestartWhen::always;
  // A borrower would keep its network, without the limits on egress that go with the instance.
  if (const auto address = Address::parse(replica.address);
      address && is_borrowed(services_, service.record.project, id))
    parts_.network.unwire(*address);
  note(service, replica, "exited");
  save_exit(replica.service, id);
}

// The backend keeps the exit record until ours is safe.
void Services::save_exit(const std::string& key, const std::string& id) {
  timers_.erase(id);
  const Replica* replica = replica_of(key, id);
  if (replica == nullptr) return parts_.instances.remove(id);
  parts_.write({Change::put<ReplicaRecord>(id, *replica)}, [this, key, id](const Result<>& written) {
    if (written) return parts_.instances.remove(id);
    timers_[id] = parts_.loop.after(2s, [this, key, id] { save_exit(key, id); });
  });
}

void Services::dismiss(Service& service, Replica& replica) {
  const std::string id = replica.instance;
  if (std::exchange(replica.dismissed, true) && replica.live()) return;
  monitors_.erase(id);
  tasks_.erase(id);
  note(service, replica, "stopping");
  if (launching_.contains(id) && replica.exec.id.empty()) return;  // It is about to be stored, as dismissed.
  parts_.write({Change::put<ReplicaRecord>(id, replica)},
               [this, id, key = replica.service, change = changes_](const Result<>& /*written*/) {
                 if (const Replica* still = replica_of(key, id); still == nullptr || !still->live()) return;
                 (void)publish(change);
                 drain(key, id);
               });
}

// With no other replica to take the new connections, waiting would only lengthen the outage.
void Services::drain(const std::string& key, const std::string& id) {
  const Service& service = services_.at(key);
  const Replica& replica = *replica_of(key, id);
  const auto others_serve = [this, key] { return is_served(services_.at(key), wiring_.view()); };
  if (replica.started_ms == 0 || !others_serve()) return stop(key, id);
  const auto shortest = wiring_.view().peers.empty() || !service.placed() ? shortest_drain : shortest_drain_in_a_mesh;
  // On a backend's own network it has no address of ours, and so no connection that can be seen.
  tasks_[id] = drains_.begin({Address::parse(replica.address).value_or({}), Deadline::in(shortest),
                              Deadline::in(1ms * parts_.instances.grace_ms(id)), others_serve,
                              [this, key, id] { stop(key, id); }});
}

void Services::stop(const std::string& key, const std::string& id) {
  const Replica& replica = *replica_of(key, id);
  if (replica.pre_stop.empty() || replica.life != Replica::Life::running) return (void)parts_.instances.stop(id);
  const auto time = std::max(pre_stop_time, 1ms * parts_.instances.grace_ms(id));
  tasks_[id] = run_hooks(parts_.loop, backend_of(replica), replica.exec, replica.pre_stop, time,
                         [this, key, id](const CommandOutcome& outcome) {
                           if (outcome.passed == false)
                             log::warning("the pre_stop hook of service ", key, " failed: ", outcome.detail);
                           (void)parts_.instances.stop(id);
                         });
}

void Services::forget(Service& service, const std::string& id) {
  const Replica* found = replica_of(service.record.key(), id);
  if (found == nullptr) return;
  const Replica gone = *found;
  std::erase_if(service.replicas, [&gone](const Replica& each) { return each.instance == gone.instance; });
  parts_.store.write_lazily({Change::erase<ReplicaRecord>(gone.instance)});
  Strings logs = gone.logs();
  bool container_is_used = false;
  for (const Replica& other : service.replicas) {
    if (other.replica != gone.replica) continue;
    container_is_used = container_is_used || other.container == gone.container;
    for (const std::string& log : other.logs()) std::erase(logs, log);
  }
  for (const std::string& log : logs) (void)remove_tree(cat(parts_.log_root, '/', log));
  if (!container_is_used) parts_.containers.remove(gone.container);
}

}  // namespace berth
