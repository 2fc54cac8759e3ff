// SPDX-License-Identifier: Apache-2.0
#include "core/node/services/launcher.hpp"

#include <sched.h>
#include <sys/sysinfo.h>

#include "core/keeper/log_hold.hpp"
#include "core/model/syntax/names.hpp"
#include "core/network/topology.hpp"
#include "core/node/services/sharing.hpp"
#include "core/runtime/log_history.hpp"

namespace berth::node {
namespace {

/// Far from the small numbers that administrators give their own link groups.
constexpr uint32_t first_group = network::doctor_group + 1;

Resources detect_capacity(const Resources& given) {
  struct sysinfo memory {};
  ::sysinfo(&memory);
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return {given.memory_bytes > 0 ? given.memory_bytes : static_cast<int64_t>(memory.totalram * memory.mem_unit),
          given.cpu_millis > 0 ? given.cpu_millis : CPU_COUNT(&cores) * 1000};
}

}  // namespace

Launcher::Launcher(const NodeParts& parts, ServiceTable& services, Supervisor& supervisor, const Resources& capacity)
    : parts_(parts), services_(services), supervisor_(supervisor), capacity_(detect_capacity(capacity)) {}

LinkGroup Launcher::group_for(const std::string& project, const ReplicaSpec& spec) const {
  LinkGroup wanted{first_group, {}, true, has_host_access(spec)};
  for (const auto& [network, membership] : networks_of(project, spec)) {
    wanted.networks.push_back(network);
    wanted.shut_in = wanted.shut_in && membership.internal;
  }
  if (wanted.networks.empty()) return {};
  std::set<uint32_t> taken;
  for (const auto& [key, service] : services_.all()) {
    for (const policy::Replica& replica : service.replicas) {
      if (replica.group.networks == wanted.networks && replica.group.shut_in == wanted.shut_in &&
          replica.group.host_access == wanted.host_access)
        return replica.group;
      taken.insert(replica.group.id);
    }
  }
  while (taken.contains(wanted.id)) ++wanted.id;
  return wanted;
}

Result<> Launcher::check_capacity(const Resources& resources) const {
  if (resources.memory_bytes == 0 && resources.cpu_millis == 0) return {};
  Resources free = capacity_;
  for (const InstanceRecord* instance : parts_.instances.unended()) free = free - instance->resources;
  for (const auto& [id, used] : launching_) free = free - used;
  return check_room(resources, free);
}

policy::Replica Launcher::next_replica(const policy::Service& service, const policy::Step& step) const {
  const Version& version = service.version(step.text);
  policy::Replica replica;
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
  const policy::Replica* ended = nullptr;
  for (const policy::Replica& other : service.replicas) {
    if (other.replica != step.replica) continue;
    if (other.instance == step.instance) ended = &other;
    replica.replaces = true;
    replica.volume_tag = other.volume_tag;
    for (const std::string& log : other.logs()) {
      if (!contains(replica.earlier, log)) replica.earlier.push_back(log);
    }
  }
  replica.earlier =
      runtime::trim_history(parts_.log_root, replica.earlier, version.spec.log_limit.value_or(LogLimit{}));
  replica.container = ended != nullptr            ? ended->container
                      : service.record.standalone ? service.record.name
                                                  : replica.instance;
  if (ended == nullptr) return replica;

  // As on Docker, only its policy's restarts count, and only since somebody last started it.
  const bool asked_for = ended->dismissed || ended->round < replica.round;
  replica.restarts = asked_for || ended->unwatched ? 0 : ended->restarts + 1;
  replica.failures = asked_for ? 0 : policy::failures_through(*ended);
  replica.proven = ended->proven;
  replica.replaces = ended->replaces && !ended->proven;
  replica.address_reused = ended->address_reused;
  replica.rejoining = (asked_for || ended->rejoining) && network::is_served(service, parts_.network_sync.mesh().view());
  replica.unconfirmed = ended->unconfirmed;
  replica.hooks_due = replica.hooks_due && (asked_for || ended->hooks_due);
  return replica;
}

ContainerRecord& Launcher::container_for(const ServiceRecord& record, const Version& version, const std::string& id) {
  if (ContainerRecord* known = parts_.containers.find(id)) return *known;
  return parts_.containers.add({.id = id,
                                .service = record.key(),
                                .backend = version.backend,
                                .image_digest = version.image.digest,
                                .reach = reach_beyond_project(version.spec).value_or(""),
                                .created_ms = parts_.clock.wall_ms()});
}

void Launcher::offer_streams(const std::string& container, std::weak_ptr<std::optional<Streams>> streams) {
  std::erase_if(offered_, [](const auto& entry) { return entry.second.expired(); });
  offered_[container] = std::move(streams);
}

LaunchRequest Launcher::request_for(const policy::Service& service, const ReplicaRecord& replica) const {
  const Version& version = service.version(replica.revision);
  LaunchRequest order = replica_request(service.record, version.spec, replica.replica);
  order.spec.backend = version.backend;
  order.platform.clear();  // The policy's may be for a later version.
  // The files are the current version's, and may be why it failed.
  if (version.revision != service.record.current.revision) order.file_sources.clear();
  order.id = replica.instance;
  order.container = replica.container;
  order.volume_tag = replica.volume_tag;
  order.image = parts_.images.find(version.image);
  order.pinned_digest = version.image.digest;
  order.own_networking = version.own_networking.value_or(OwnNetworking{});
  if (service.assignments.contains(replica.decision)) order.tier = service.assignments.at(replica.decision)->tier;
  return order;
}

LaunchRequest Launcher::trial_for(const policy::Service& service, const ReplicaRecord& replica) const {
  LaunchRequest order = request_for(service, replica);
  order.id = new_id();
  order.trial = true;
  const ContainerRecord* container = parts_.containers.find(replica.container);
  if (container != nullptr && container->defaults) order.defaults = *container->defaults;
  if (container != nullptr && container->mounts && !service.version(replica.revision).spec.volumes_from.empty()) {
    const Mounts& mounts = *container->mounts;
    std::tie(order.spec.volumes, order.spec.binds, order.spec.read_only_binds) =
        std::tie(mounts.volumes, mounts.binds, mounts.read_only_binds);
  }
  return order;
}

std::vector<policy::AddressRequest> Launcher::address_requests(const std::string& project,
                                                               const ReplicaSpec& spec) const {
  return policy::address_requests(project, spec, {parts_.network.subnet(), parts_.network.subnet6()});
}

std::set<Address> Launcher::reserved_among(const std::vector<policy::AddressRequest>& requests) const {
  std::set<Address> reserved;
  if (std::ranges::all_of(requests, &policy::AddressRequest::of_node)) return reserved;
  for (const auto& [key, service] : services_.all())
    for (const Address address : fixed_addresses(service.record.current.spec)) reserved.insert(address);
  return reserved;
}

bool Launcher::has_addresses_for(const ServiceRecord& service) const {
  const auto requests = address_requests(service.project, service.current.spec);
  const std::set<Address> reserved = reserved_among(requests);
  return std::ranges::all_of(requests,
                             [&](const auto& it) { return it.fixed || parts_.network.has_free(it.pool, reserved); });
}

Result<> Launcher::add_network(LaunchRequest& order, const policy::Service& service,
                               const policy::Replica& replica) const {
  const ReplicaSpec& spec = service.version(replica.revision).spec;
  if (const auto holder = policy::find_holder(services_.all(), fixed_addresses(spec))) {
    const std::string address = holder->second.text();
    if (service.record.standalone) return fail(Status::conflict, "the address ", address, " is already in use");
    return fail(Status::unavailable, "waiting for service ", holder->first, " to give up the address ", address);
  }
  order.link = {.group = replica.group.id, .mtu = policy::mtu_of(spec)};
  if (!spec.mac_address.empty()) order.link.mac = BERTH_TRY(parse_mac_address(spec.mac_address));
  order.addresses = address_requests(order.project, spec);
  order.reserved = reserved_among(order.addresses);
  // The container that it replaces keeps its addresses until this one has started, so in a full pool they share them.
  for (const policy::Replica& old : service.replicas) {
    const ContainerRecord* container =
        old.replica == replica.replica && !old.live() ? parts_.containers.find(old.container) : nullptr;
    for (const LinkAddress& own : container != nullptr ? container->all_addresses() : LinkAddresses()) {
      const Address address = Address::parse(own.address).value_or({});
      for (policy::AddressRequest& request : order.addresses) {
        if (!request.fixed && request.pool.allows(address) && !order.reserved.contains(address) &&
            !parts_.network.has_free(request.pool, order.reserved))
          request.fixed = address;
      }
    }
  }
  return {};
}

Result<store::Changes> Launcher::rewire(policy::Service& service, policy::Replica& replica,
                                        const std::function<Result<Fd>()>& network_namespace) {
  const ReplicaSpec& spec = service.version(replica.revision).spec;
  const LinkAddresses before = replica.all_addresses();
  const LinkGroup group = group_for(service.record.project, spec);
  // Out of the way meanwhile, so that it is not taken for another holder of its own fixed addresses.
  const policy::Replica old = std::exchange(replica, {{.exit = ExitRecord{}}});
  policy::Replica next = old;
  next.group = group;
  LaunchRequest order{.project = service.record.project};
  const auto planned = add_network(order, service, next);
  replica = old;
  BERTH_TRY(planned);
  BERTH_TRY(parts_.containers.give_addresses(replica.container, order.addresses, order.reserved));
  const ContainerRecord& container = *parts_.containers.find(replica.container);
  order.link.addresses = container.all_addresses();
  std::tie(next.address, next.addresses) = std::tie(container.address, container.addresses);
  replica = next;
  auto wired = parts_.network_sync.publish(parts_.network_sync.invalidate());
  if (wired) wired = parts_.network.rewire(replica.instance, before, order.link, network_namespace);
  if (!wired) {
    replica = old;
    parts_.containers.replace_addresses(replica.container, replica.address, replica.addresses);
    services_.wake(service.record.project);
    return wired.error();
  }
  store::Changes changes = parts_.containers.changes_for(container.id);
  changes.push_back(store::Change::put<ReplicaRecord>(replica.instance, replica));
  changes.push_back(
      parts_.instances.amend(replica.instance, [&](InstanceRecord& it) { it.address = replica.address; }));
  return changes;
}

void Launcher::launch(policy::Service& service, const policy::Step& step) {
  const std::string key = service.record.key();
  if (services_.is_held_off(key)) return;
  if (parts_.instances.knows(step.instance)) return;  // It still has the root and the address.
  const Version& version = service.version(step.text);
  policy::Replica replica = next_replica(service, step);
  if (parts_.containers.is_busy(replica.container)) return;
  LaunchRequest order = request_for(service, replica);
  const Resources resources = resources_of(version.spec);
  auto ready = check_capacity(resources);
  if (ready && replica.group.id != 0) ready = parts_.network_sync.names_available();
  if (ready) ready = parts_.network_sync.hold_ports_of(service);
  if (ready) ready = add_network(order, service, replica);
  if (ready) ready = add_legacy_links(order, service.record, services_.all());
  const auto lenders_reach = ready ? borrow_for(order, version.spec, services_.all(), parts_) : ready.error();
  if (!lenders_reach) return services_.hold_off(key, lenders_reach.error());

  const bool is_new = parts_.containers.find(replica.container) == nullptr;
  ContainerRecord& container = container_for(service.record, version, replica.container);
  if (is_new) services_.announce(service.record, replica, "create");
  if (container.reach.empty()) container.reach = *lenders_reach;
  if (!container.defaults) container.defaults = order.defaults;
  order.defaults = *container.defaults;
  if (auto offer = offered_.extract(container.id); const auto streams = offer ? offer.mapped().lock() : nullptr) {
    order.streams = std::exchange(*streams, std::nullopt);
    // Unlike a job's, a client that has left does not come back for the rest.
    keeper::LogHold(cat(parts_.log_root, '/', replica.instance)).release();
  }
  replica.lenders = {order.borrowed.network_of, order.borrowed.pid_of, order.borrowed.ipc_of};
  std::erase(replica.lenders, "");
  launching_[order.id] = resources;
  replica.launching = true;
  service.replicas.push_back(std::move(replica));
  // Later, so that the steps in hand still find the replicas that they name.
  parts_.loop.post([this, key, order = std::move(order), replaced = step.instance] {
    plan_launch(parts_, order, [=, this, id = order.id](const Result<LaunchPlan>& plan) {
      if (!plan) return abandon_launch(key, id, plan.error());
      parts_.strays.clear_start(plan->record, plan->request, [=, this](const Result<>& cleared) {
        record_and_start(key, id, replaced, cleared ? plan : cleared.error());
      });
    });
  });
}

void Launcher::abandon_launch(const std::string& key, const std::string& id, const Error& why) {
  launching_.erase(id);
  parts_.network.release(id);
  supervisor_.forget(services_.at(key), id);
  services_.hold_off(key, why);
}

void Launcher::record_and_start(const std::string& key, const std::string& id, const std::string& replaced,
                                const Result<LaunchPlan>& plan) {
  if (!plan) return abandon_launch(key, id, plan.error());
  policy::Service& service = services_.at(key);
  policy::Replica& replica = *services_.replica(key, id);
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
  record.resources = launching_.at(id);
  const uint64_t change = parts_.network_sync.invalidate();

  ContainerRecord& container = *parts_.containers.find(replica.container);
  replica.addresses = container.addresses;
  container.has_root = container.has_root || !replica.fresh_root;
  container.mounts = plan->mounts;
  store::Changes changes = parts_.containers.changes_for(container.id);
  changes.insert(changes.end(), {store::Change::put(id, record), store::Change::put<ReplicaRecord>(id, replica)});

  parts_.write(std::move(changes), [=, this](const Result<>& written) {
    // Its first packet and its first query must already find their rules.
    const auto ready = written ? parts_.network_sync.publish(change) : written;
    if (!written || (!ready && !record.address.empty())) {
      parts_.store.write_lazily({store::Change::erase<InstanceRecord>(id)});
      return abandon_launch(key, id, ready.error());
    }
    policy::Service& owner = services_.at(key);
    if (!services_.is_held_off(key)) owner.obstacle.reset();
    supervisor_.forget(owner, replaced);
    launching_.erase(id);
    services_.replica(key, id)->launching = false;
    parts_.instances.start(record, plan->request, supervisor_.observer_of(key, id));
    if (const policy::Replica& started = *services_.replica(key, id); started.dismissed)
      (void)parts_.instances.stop(id, started.stop_options.signal, started.stop_options.grace_ms);
  });
}
}  // namespace berth::node
