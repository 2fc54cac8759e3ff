// Services: the passes, and what users ask for.
#include "core/node/services.hpp"

#include <sched.h>
#include <sys/sysinfo.h>

#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "core/node/sharing.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto periodic_pass = 10s;
/// A pass looks at every replica, so one for each event would make a large rollout quadratic. On a node with many, each
/// pass is followed by a rest of several times its own length, in which events gather.
constexpr size_t replicas_without_rest = 50;
constexpr auto rest_per_replica = 30us;

Demand detect_capacity(const Demand& given) {
  struct sysinfo memory {};
  ::sysinfo(&memory);
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return {given.memory_bytes > 0 ? given.memory_bytes : static_cast<int64_t>(memory.totalram * memory.mem_unit),
          given.cpu_millis > 0 ? given.cpu_millis : CPU_COUNT(&cores) * 1000};
}

bool any_live(const Service& service) {
  return std::any_of(service.replicas.begin(), service.replicas.end(), std::mem_fn(&Replica::live));
}

/// Calls `visit` with each service of the project.
void each_in(auto& services, const std::string& project, const auto& visit) {
  const std::string prefix = project.empty() ? "" : project + '/';
  for (auto entry = services.lower_bound(prefix); entry != services.end() && entry->first.starts_with(prefix);)
    visit(entry++->second);
}

}  // namespace

Result<> check_own(const Service& service) {
  if (!service.placed()) return {};
  return fail(Status::conflict, "service ", service.record.name, " was placed here by a controller; change it there");
}

Services::Services(NodeParts parts, Wiring& wiring, const Demand& capacity)
    : parts_(std::move(parts)), wiring_(wiring), capacity_(detect_capacity(capacity)), drains_(parts_.loop) {
  wiring_.on_refusals_changed([this] { parts_.changed(); });
}

void Services::recover(const std::vector<ServiceRecord>& services, const std::vector<Assignment>& assignments,
                       std::vector<ReplicaRecord> replicas, std::vector<InstanceRecord>& instances) {
  for (const ServiceRecord& stored : services) {
    ServiceRecord& record = services_[stored.key()].record = stored;
    const bool rebooted = !record.stopped_in_boot.empty() && record.stopped_in_boot != boot_id();
    if (!rebooted || !record.policy.restart.at_boot || record.stopped.empty()) continue;
    record.stopped.clear();
    parts_.store.write_lazily({Change::put(record.key(), record)});
  }
  parts_.containers.addresses().learn(wiring_.view());
  for (const Assignment& assignment : assignments) {
    if (!assignment.is_job()) follow(assignment);
  }
  std::sort(replicas.begin(), replicas.end(), [](const auto& a, const auto& b) { return a.sequence < b.sequence; });
  std::map<std::string, std::string> owners;
  for (const ReplicaRecord& record : replicas) {
    if (!services_.contains(record.service)) continue;
    services_[record.service].replicas.push_back({record, Replica::Life::unknown});
    if (!record.exit) owners[record.instance] = record.service;
  }
  std::erase_if(instances, [&](const InstanceRecord& instance) {
    if (!owners.contains(instance.id)) return false;
    const std::string& key = owners.at(instance.id);
    parts_.instances.adopt(instance, observer_of(key, instance.id));
    if (replica_of(key, instance.id)->dismissed) (void)parts_.instances.stop(instance.id);
    return true;
  });
  (void)publish(changes_);
  wake({});
}

void Services::remove_unused_containers() {
  std::set<std::string> unused;
  for (const auto& [id, container] : parts_.containers.all()) unused.insert(id);
  for (const auto& [key, service] : services_) {
    for (const Replica& replica : service.replicas) unused.erase(replica.container);
  }
  for (const std::string& id : unused) parts_.containers.remove(id);
}

void Services::instance_removed(const InstanceRecord& instance) {
  if (const ContainerRecord* container = parts_.containers.find(instance.container))
    wake(std::string(cut(container->service, '/').first));
}

Result<const Service*> Services::find(const std::string& project, const std::string& name) const {
  return &services_.at(BERTH_TRY(find_service(services_, &Service::record, project, name)));
}

std::vector<ServiceStatus> Services::statuses(const std::string& project) const {
  std::vector<ServiceStatus> all;
  each_in(services_, project, [&](const Service& service) {
    all.push_back(status_of(service, parts_.name.id, now_ms(), wiring_.refused_by_node()));
  });
  return all;
}

// These commits hold up the loop for a moment. They are rare, and it keeps a check and its change one step.
Result<> Services::put(const std::vector<ServiceRecord>& records, Changes changes, const Strings& revived) {
  for (const ServiceRecord& record : records) {
    if (services_.contains(record.key())) BERTH_TRY(check_own(services_.at(record.key())));
    changes.push_back(Change::put(record.key(), record));
  }
  std::vector<Replica*> ended;
  for (const std::string& key : revived) {
    for (Replica& replica : services_.at(key).replicas) {
      if (replica.live() || replica.dismissed) continue;
      ReplicaRecord owed = *ended.emplace_back(&replica);
      owed.dismissed = true;
      changes.push_back(Change::put(owed.instance, owed));
    }
  }
  if (!changes.empty()) BERTH_TRY(parts_.store.commit(std::move(changes)));
  for (Replica* replica : ended) replica->dismissed = true;
  for (const ServiceRecord& record : records) {
    Service& service = services_[record.key()];
    service.record = record;
    service.obstacle.reset();
    holding_off_.erase(record.key());
    parts_.events.emit(record.removing ? "service.removing" : "service.changed", record.project,
                       Json::object({{"name", record.name}}));
    wake(record.project);
  }
  return {};
}

Result<> Services::command(Command what, const std::string& key, std::optional<int> replica) {
  Service& service = services_.at(key);
  BERTH_TRY(check_own(service));
  ServiceRecord record = BERTH_TRY(after_command(service.record, what, replica));
  if (what == Command::stop) record.stopped_in_boot = boot_id();
  // An instance that was dismissed is replaced whatever its restart policy.
  for (Replica& each : service.replicas) {
    if (what == Command::stop || replica.value_or(each.replica) != each.replica) continue;
    each.unloaded = what == Command::unload;
    if (what != Command::start || !each.live()) dismiss(service, each);
  }
  BERTH_TRY(put({record}));
  each_in(services_, record.project, [&](const Service& other) {
    const auto& needs = other.record.policy.depends_on;
    const bool follows = what == Command::restart && needs.contains(record.name) && needs.at(record.name).restart;
    if (follows && other.record.stopped.empty()) (void)command(what, other.record.key(), {});
  });
  return {};
}

void Services::dismiss_all(const std::set<std::string>& instances) {
  for (auto& [key, service] : services_) {
    for (Replica& replica : service.replicas) {
      if (instances.contains(replica.instance) && !replica.dismissed) dismiss(service, replica);
    }
  }
}

void Services::erase(const std::string& key) {
  const ServiceRecord& record = services_.at(key).record;
  parts_.events.emit("service.removed", record.project, Json::object({{"name", record.name}}));
  timers_.erase(key);
  holding_off_.erase(key);
  services_.erase(key);
}

void Services::wake(const std::string& project) {
  ++changes_;
  if (woken_.empty() && rested_.passed()) {
    parts_.loop.post([this] { reconcile(); });
  } else if (woken_.empty()) {
    rest_ = parts_.loop.after(rested_.at - Deadline::Clock::now(), [this] { reconcile(); });
  }
  woken_.insert(project);
}

Surroundings Services::surroundings_of(const Service& service) const {
  const ServiceRecord& record = service.record;
  Surroundings around{.now_ms = now_ms()};
  around.room_for_one_more = !record.previous || check_capacity(demand_of(record.current.spec));
  // Stopping the old replica to make room must make enough.
  if (!around.room_for_one_more && record.halted.empty()) {
    const auto room = check_capacity(demand_of(record.current.spec) - demand_of(record.previous->spec));
    if (!room) around.blocked_by = room.error().message;
  }
  for (const auto& [name, dependency] : record.policy.depends_on) {
    const auto needed = services_.find(cat(record.project, '/', name));
    if (needed == services_.end()) continue;
    if (auto waiting = unmet(dependency, needed->second.record, needed->second.replicas))
      around.blocked_by = *std::move(waiting);
  }
  const auto is_outdated = [&record](const Replica& it) { return it.revision != record.current.revision; };
  if (!record.removing && std::none_of(service.replicas.begin(), service.replicas.end(), is_outdated)) return around;
  each_in(services_, record.project, [&](const Service& other) {
    around.note_neighbour(record, other.record);
    around.dependents_live |=
        other.record.removing && other.record.policy.depends_on.contains(record.name) && any_live(other);
  });
  return around;
}

void Services::reconcile() {
  for (const std::string& project : std::exchange(woken_, {})) {
    each_in(services_, project, [this](Service& service) {
      for (size_t index = service.replicas.size(); index-- > 0;) {
        Replica& replica = service.replicas[index];
        replica.lender_ended = replica.live() && has_lost_a_lender(services_, replica);
        if (replica.lender_ended && can_rejoin(services_, service, replica)) dismiss(service, replica);
        if (replica.unloaded && !replica.live()) forget(service, std::string(replica.instance));
      }
      const Surroundings around = service.placed() ? Surroundings{now_ms()} : surroundings_of(service);
      const Plan next = service.placed() ? plan(service.assignments, service.replicas, around.now_ms)
                                         : plan(service.record, service.replicas, around);
      service.blocked_by = around.blocked_by;
      if (next.wake_ms) {
        timers_[service.record.key()] = parts_.loop.after(1ms * (*next.wake_ms - around.now_ms),
                                                          [this, name = service.record.project] { wake(name); });
      }
      for (const Step& step : next.steps) take(service, step);
    });
  }
  (void)publish(changes_);
  parts_.changed();
  size_t replicas = 0;
  for (const auto& [key, service] : services_) replicas += service.replicas.size();
  if (replicas > replicas_without_rest) rested_ = Deadline::in(rest_per_replica * replicas);
  timers_[""] = parts_.loop.after(periodic_pass, [this] { wake({}); });
}

void Services::take(Service& service, const Step& step) {
  ServiceRecord& record = service.record;
  const std::string key = record.key();
  if (step.kind == Step::Kind::launch) return launch(service, step);
  // A launch may yet fail, and the ended instance's record is then all that holds the container and the logs.
  const auto is_launching = [&](const Replica& it) {
    return it.replica == step.replica && launching_.contains(it.instance);
  };
  if (step.kind == Step::Kind::forget && std::any_of(service.replicas.begin(), service.replicas.end(), is_launching))
    return;
  wake(record.project);
  switch (step.kind) {
    case Step::Kind::stop: return dismiss(service, *replica_of(key, step.instance));
    case Step::Kind::forget: return forget(service, step.instance);
    case Step::Kind::prove: {
      Replica& replica = *replica_of(key, step.instance);
      replica.proven = true;
      replica.address_reused = false;
      if (replica.replaces) replica.proven_ms = now_ms();
      return parts_.store.write_lazily({Change::put<ReplicaRecord>(step.instance, replica)});
    }
    case Step::Kind::erase: parts_.store.write_lazily({Change::erase<ServiceRecord>(key)}); return erase(key);
    case Step::Kind::restart:
      for (Replica& replica : service.replicas) {
        if (replica.live()) dismiss(service, replica);
      }
      record.restart_owed = false;
      break;
    case Step::Kind::halt:
      log::warning("the update of service ", key, " is halted: ", step.text);
      parts_.events.emit("service.halted", record.project,
                         Json::object({{"name", record.name}, {"reason", step.text}}));
      record.halted = step.text.empty() ? "it could not be started" : step.text;
      break;
    default: record.previous.reset(); record.halted.clear();
  }
  parts_.store.write_lazily({Change::put(key, record)});
}

Result<> Services::publish(uint64_t through) {
  if (published_ >= through) return {};
  auto published = wiring_.publish(firewall_for(services_, wiring_.view(), parts_.containers.addresses().owned()),
                                   names_for(services_, wiring_.view()));
  if (!published) log::error(published.error().message);
  if (published) published_ = changes_;
  return published;
}

}  // namespace berth
