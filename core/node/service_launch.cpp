// Services: a replica's launch, up to the start of its instance.
#include "core/log/log.hpp"
#include "core/model/identity.hpp"
#include "core/node/services.hpp"
#include "core/node/sharing.hpp"
#include "core/runtime/log_history.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

constexpr auto launch_retry = 1s;
/// Far from the small numbers that administrators give their own link groups.
constexpr uint32_t first_group = 0x62000001;

}  // namespace

LinkGroup Services::group_for(const std::string& project, const ReplicaSpec& spec) const {
  LinkGroup wanted{first_group, {}, true, has_host_access(spec)};
  for (const auto& [network, membership] : networks_of(project, spec)) {
    wanted.networks.push_back(network);
    wanted.shut_in = wanted.shut_in && membership.internal;
  }
  if (wanted.networks.empty()) return {};
  std::set<uint32_t> taken;
  for (const auto& [key, service] : services_) {
    for (const Replica& replica : service.replicas) {
      if (replica.group.networks == wanted.networks && replica.group.shut_in == wanted.shut_in &&
          replica.group.host_access == wanted.host_access)
        return replica.group;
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

Replica Services::next_replica(const Service& service, const Step& step) const {
  const Version& version = service.version(step.text);
  Replica replica;
  replica.instance = new_id();
  replica.service = service.record.key();
  replica.replica = step.replica;
  replica.sequence = service.replicas.empty() ? 1 : service.replicas.back().sequence + 1;
  replica.revision = version.revision;
  replica.backend = version.backend;
  replica.decision = step.decision;
  replica.group = group_for(service.record.project, version.spec);
  replica.unconfirmed = true;
  replica.hooks_due = !version.spec.post_start.empty();
  replica.pre_stop = version.spec.pre_stop;
  replica.volume_tag = service.record.volume_tag(step.replica);
  if (!step.decision.empty()) {
    const Assignment& assignment = *service.assignments.at(step.decision);
    replica.round = assignment.round;
    replica.replaces = assignment.replaces;
    replica.volume_tag = assignment.volume_tag;
  }
  const Replica* ended = nullptr;
  for (const Replica& other : service.replicas) {
    if (other.replica != step.replica) continue;
    if (other.instance == step.instance) ended = &other;
    replica.replaces = true;
    replica.volume_tag = other.volume_tag;
    for (const std::string& log : other.logs()) {
      if (!contains(replica.earlier, log)) replica.earlier.push_back(log);
    }
  }
  replica.earlier = trim_history(parts_.log_root, replica.earlier, version.spec.log_limit.value_or(LogLimit{}));
  replica.container = ended != nullptr ? ended->container : replica.instance;
  if (ended == nullptr) return replica;

  // As on Docker, only its policy's restarts count, and only since somebody last started it.
  const bool asked_for = ended->dismissed || ended->round < replica.round;
  replica.restarts = asked_for || ended->unwatched ? 0 : ended->restarts + 1;
  replica.failures = asked_for ? 0 : failures_through(*ended);
  replica.proven = ended->proven;
  replica.replaces = ended->replaces && !ended->proven;
  replica.address_reused = ended->address_reused;
  replica.unconfirmed = ended->unconfirmed;
  replica.hooks_due = replica.hooks_due && (asked_for || ended->hooks_due);
  return replica;
}

ContainerRecord& Services::container_for(const Service& service, const Replica& replica) {
  if (ContainerRecord* known = parts_.containers.find(replica.container)) return *known;
  const Version& version = service.version(replica.revision);
  return parts_.containers.add({.id = replica.container,
                                .service = replica.service,
                                .backend = version.backend,
                                .image_digest = version.image.digest,
                                .reach = reach_beyond_project(version.spec).value_or("")});
}

void Services::launch(Service& service, const Step& step) {
  const std::string key = service.record.key();
  if (holding_off_.contains(key) && !holding_off_[key].passed()) return;
  if (parts_.instances.knows(step.instance)) return;  // It still has the root and the address.
  const Version& version = service.version(step.text);
  Replica replica = next_replica(service, step);
  LaunchOrder order = replica_order(service.record, version.spec, step.replica);
  order.spec.backend = version.backend;
  // The files are the current version's, and may be why it failed.
  if (version.revision != service.record.current.revision) order.file_sources.clear();
  const Demand demand = demand_of(version.spec);
  auto ready = check_capacity(demand);
  if (ready && replica.group.id != 0) ready = wiring_.names_available();
  const auto lenders_reach = ready ? borrow_for(order, version.spec, services_, parts_) : ready.error();
  if (!lenders_reach) return hold_off(key, lenders_reach.error());

  ContainerRecord& container = container_for(service, replica);
  if (container.reach.empty()) container.reach = *lenders_reach;
  if (!container.defaults) container.defaults = order.defaults;
  order.id = replica.instance;
  order.container = container.id;
  order.defaults = *container.defaults;
  order.volume_tag = replica.volume_tag;
  order.image = parts_.images.find(version.image);
  order.pinned_digest = version.image.digest;
  order.own_networking = version.own_networking.value_or(OwnNetworking{});
  order.group = replica.group.id;
  if (!step.decision.empty()) order.tier = service.assignments.at(step.decision)->tier;
  replica.lenders = {order.borrowed.network_of, order.borrowed.pid_of, order.borrowed.ipc_of};
  std::erase(replica.lenders, "");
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
  forget(services_.at(key), id);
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
  replica.unconfirmed = replica.unconfirmed && replica.healthcheck;
  replica.hostname = request.hostname;
  replica.fresh_root = request.lasting_root.empty();
  replica.address_reused = replica.address_reused || plan->address_reused;
  replica.has_volumes = !request.volumes.empty();
  replica.exclusive = request.volumes.size() > spec.volumes.size() || holds_exclusively(spec) ||
                      OwnNetworking{request.ports}.has_fixed_port();
  InstanceRecord record = plan->record;
  record.demand = launching_.at(id);
  const uint64_t change = ++changes_;

  ContainerRecord& container = *parts_.containers.find(replica.container);
  container.has_root = container.has_root || !replica.fresh_root;
  container.mounts = {request.volumes, request.binds, request.read_only_binds};
  Changes changes = parts_.containers.changes_for(container.id);
  changes.insert(changes.end(), {Change::put(id, record), Change::put<ReplicaRecord>(id, replica)});

  parts_.write(std::move(changes), [=, this](const Result<>& written) {
    // Its first packet and its first query must already find their rules.
    if (const auto ready = written ? publish(change) : written; !ready) {
      parts_.store.write_lazily({Change::erase<InstanceRecord>(id)});
      return abandon_launch(key, id, ready.error());
    }
    Service& owner = services_.at(key);
    if (!holding_off_.contains(key) || holding_off_[key].passed()) owner.obstacle.reset();
    forget(owner, replaced);
    launching_.erase(id);
    parts_.instances.start(record, plan->request, observer_of(key, id));
    if (replica_of(key, id)->dismissed) (void)parts_.instances.stop(id);
  });
}
}  // namespace berth
