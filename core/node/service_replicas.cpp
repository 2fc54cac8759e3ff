// Services: one replica's life, from its launch until it is forgotten.
#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "core/node/services.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto launch_retry = 1s;
/// For clients that looked a replica up just before it left the names and ports.
constexpr auto drain_time = 200ms;
constexpr size_t earlier_logs = 4;
/// Far from the small numbers that administrators give their own link groups.
constexpr uint32_t first_group = 0x62000001;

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

LinkGroup Services::group_for(const std::string& project, const ReplicaSpec& spec) const {
  LinkGroup wanted{first_group, {}, true};
  for (const auto& [network, membership] : networks_of(project, spec)) {
    wanted.networks.push_back(network);
    wanted.shut_in = wanted.shut_in && membership.internal;
  }
  if (wanted.networks.empty()) return {};
  std::set<uint32_t> taken;
  for (const auto& [key, service] : services_) {
    for (const Replica& replica : service.replicas) {
      if (replica.group.networks == wanted.networks && replica.group.shut_in == wanted.shut_in) return replica.group;
      taken.insert(replica.group.id);
    }
  }
  while (taken.contains(wanted.id)) ++wanted.id;
  return wanted;
}

Result<> Services::check_capacity(const Demand& demand) const {
  if (demand.memory_bytes == 0 && demand.cpu_millis == 0) return {};
  Demand free = capacity_;
  for (const InstanceRecord* instance : parts_.instances.unended()) free = free - instance->demand;
  for (const auto& [id, used] : launching_) free = free - used;
  return check_room(demand, free);
}

void Services::launch(Service& service, const Step& step) {
  const std::string key = service.record.key();
  if (holding_off_.contains(key) && !holding_off_[key].passed()) return;
  const Version& version = service.version(step.text);
  Replica replica;
  replica.instance = new_id();
  replica.service = key;
  replica.replica = step.replica;
  replica.sequence = service.replicas.empty() ? 1 : service.replicas.back().sequence + 1;
  replica.revision = version.revision;
  replica.backend = version.backend;
  replica.decision = step.decision;
  const Assignment* assignment = step.decision.empty() ? nullptr : service.assignments.at(step.decision).get();
  if (assignment != nullptr) replica.round = assignment->round;
  replica.group = group_for(service.record.project, version.spec);
  if (const Replica* ended = replica_of(key, step.instance)) {
    replica.restarts = ended->restarts + 1;
    replica.failures = failures_through(*ended);
    replica.proven = ended->proven;
    replica.earlier = ended->earlier;
    replica.earlier.push_back(ended->instance);
    if (replica.earlier.size() > earlier_logs) replica.earlier.erase(replica.earlier.begin());
  }
  const Demand demand = demand_of(version.spec);
  auto ready = check_capacity(demand);
  if (ready && replica.group.id != 0) ready = wiring_.names_available();
  if (!ready) return abandon_launch(key, {}, ready.error());

  LaunchOrder order = replica_order(service.record, version.spec, step.replica);
  order.id = replica.instance;
  order.spec.backend = version.backend;
  order.image = parts_.images.find(version.image);
  order.pinned_digest = version.image.digest;
  order.own_networking = version.own_networking.value_or(OwnNetworking{});
  order.group = replica.group.id;
  if (assignment != nullptr) order.tier = assignment->tier;
  launching_[order.id] = demand;
  service.replicas.push_back(std::move(replica));
  // Later, so that the steps in hand still find the replicas that they name.
  parts_.loop.post([this, key, order = std::move(order), replaced = step.instance] {
    plan_launch(parts_, order, [=, this, id = order.id](const Result<LaunchPlan>& plan) {
      record_and_start(key, id, replaced, plan);
    });
  });
}

void Services::abandon_launch(const std::string& key, const std::string& id, const Error& why) {
  launching_.erase(id);
  parts_.network.release(id);
  std::erase_if(services_.at(key).replicas, [&id](const Replica& replica) { return replica.instance == id; });
  hold_off(key, why);
}

void Services::hold_off(const std::string& key, const Error& why) {
  Service& service = services_.at(key);
  if (!service.obstacle || service.obstacle->message != why.message)
    log::warning("service ", key, " cannot start: ", why.message);
  service.obstacle = why;
  parts_.changed();
  holding_off_[key] = Deadline::in(launch_retry);
  timers_[key + " launch"] = parts_.loop.after(launch_retry, [this, key, project = service.record.project] {
    timers_.erase(key + " launch");
    wake(project);
  });
}

void Services::record_and_start(const std::string& key, const std::string& id, const std::string& replaced,
                                const Result<LaunchPlan>& plan) {
  if (!plan) return abandon_launch(key, id, plan.error());
  Service& service = services_.at(key);
  Replica& replica = *replica_of(key, id);
  const ReplicaSpec& spec = service.version(replica.revision).spec;
  const StartRequest& request = plan->request;
  replica.address = plan->record.address;
  replica.exec = {.id = id, .env = request.env, .user = request.user, .working_dir = request.working_dir};
  if (plan->can_exec) replica.healthcheck = resolve_health(spec.healthcheck, plan->config.healthcheck);
  replica.health = replica.healthcheck ? Health::starting : Health::none;
  replica.has_volumes = !request.volumes.empty();
  replica.exclusive = request.volumes.size() > spec.volumes.size() || holds_exclusively(spec) ||
                      OwnNetworking{request.ports}.has_fixed_port();
  InstanceRecord record = plan->record;
  record.demand = launching_.at(id);
  const uint64_t change = ++changes_;

  parts_.write({Change::put(id, record), Change::put<ReplicaRecord>(id, replica)}, [=, this](const Result<>& written) {
    // Its first packet and its first query must already find their rules.
    if (const auto ready = written ? publish(change) : written; !ready) {
      parts_.store.write_lazily({Change::erase<InstanceRecord>(id), Change::erase<ReplicaRecord>(id)});
      return abandon_launch(key, id, ready.error());
    }
    Service& owner = services_.at(key);
    if (!holding_off_.contains(key) || holding_off_[key].passed()) owner.obstacle.reset();
    forget(owner, replaced, Strings(replica_of(key, id)->earlier));
    launching_.erase(id);
    parts_.instances.start(record, plan->request, observer_of(key, id));
    if (replica_of(key, id)->dismissed) (void)parts_.instances.stop(id);
  });
}

Instances::Observer Services::observer_of(const std::string& key, const std::string& id) {
  const auto ended = [this, key, id](const ExitRecord& exit) {
    Replica& replica = *replica_of(key, id);
    monitors_.erase(id);
    replica.exit = exit;
    replica.unwatched = replica.life == Replica::Life::unknown;
    // A start that a daemon or a backend dropped says nothing of the service. It is owed, whatever the restart policy.
    const bool dropped = !exit.started && parts_.instances.met_outage(id);
    replica.dismissed |= dropped || (!exit.started && replica.unwatched);
    if (dropped) hold_off(key, fail(Status::unavailable, exit.message));
    // A program that is meant to end has worked if it ended well.
    replica.proven |=
        exit.code == 0 && !replica.dismissed && services_.at(key).record.policy.restart.when != RestartWhen::always;
    note(services_.at(key), replica, "exited");
    save_exit(key, id);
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
  if (!replica.healthcheck || replica.dismissed || monitors_.contains(replica.instance)) return;
  const auto changed = [this, key = replica.service, id = replica.instance](Health health) {
    Replica& checked = *replica_of(key, id);
    checked.health = health;
    parts_.store.write_lazily({Change::put<ReplicaRecord>(id, checked)});
    note(services_.at(key), checked, name_of(health));
  };
  Dispatcher& backend = *parts_.registry.find(replica.backend)->dispatcher;
  (monitors_[replica.instance] = std::make_shared<HealthMonitor>(parts_.loop, backend, replica, changed))->check();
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
  const bool others_serve =
      std::any_of(service.replicas.begin(), service.replicas.end(),
                  [&replica](const Replica& other) { return &other != &replica && other.serving(); });
  const auto delay = replica.serving() && others_serve && !service.record.removing ? drain_time : 0ms;
  const std::string id = replica.instance;
  replica.dismissed = true;
  monitors_.erase(id);
  note(service, replica, "stopping");
  if (launching_.contains(id) && replica.exec.id.empty()) return;  // It is about to be stored, as dismissed.
  parts_.write({Change::put<ReplicaRecord>(id, replica)},
               [this, id, delay, key = replica.service, change = changes_](const Result<>& /*written*/) {
                 if (const Replica* still = replica_of(key, id); still == nullptr || !still->live()) return;
                 (void)publish(change);
                 timers_[id] = parts_.loop.after(delay, [this, id] { (void)parts_.instances.stop(id); });
               });
}

void Services::forget(Service& service, const std::string& id, const Strings& kept_logs) {
  const Replica* replica = replica_of(service.record.key(), id);
  if (replica == nullptr) return;
  Strings logs = replica->earlier;
  logs.push_back(id);
  for (const std::string& log : logs) {
    if (!contains(kept_logs, log)) (void)remove_tree(cat(parts_.log_root, '/', log));
  }
  parts_.store.write_lazily({Change::erase<ReplicaRecord>(id)});
  std::erase_if(service.replicas, [&id](const Replica& each) { return each.instance == id; });
}

}  // namespace berth
