// SPDX-License-Identifier: Apache-2.0
#include "core/network/topology.hpp"

#include "core/policy/resources/catalog.hpp"

namespace berth::network {
namespace {

bool on_network(const policy::Replica& replica) { return replica.live() && !replica.address.empty(); }

bool is_resident(const policy::Replica& replica) { return on_network(replica) && !replica.dismissed; }

/// The addresses that traffic could go to.
struct Destinations {
  Strings ready;
  Strings others;

  void add(const policy::Service& service, const policy::Replica& replica) {
    if (replica.ready()) {
      ready.push_back(replica.address);
    } else if (service.record.policy.traffic == Traffic::running || replica.serving()) {
      others.push_back(replica.address);
    }
  }
  [[nodiscard]] const Strings& best() const { return ready.empty() ? others : ready; }
};

/// While versions overlap, a port leads only to the replicas whose version publishes it, and to each at its own target.
void add_forwards(std::vector<Forward>& forwards, const policy::Service& service, const policy::ServiceMap& services) {
  const auto front_of = [](const Port& port) { return std::tuple(port.published, port.protocol, port.host_ip); };
  std::set<std::tuple<uint16_t, Protocol, std::string>> seen;
  const std::vector<Port> ports = service.all_ports();
  for (size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    const auto has_taken_it = [&port](const auto& other) { return clashes(port, other.second.record.published); };
    const bool is_old = index >= service.record.published.size();
    if (!seen.insert(front_of(port)).second || (is_old && std::ranges::any_of(services, has_taken_it))) continue;
    Forward forward{port};
    Destinations all;
    for (const policy::Replica& replica : service.replicas) {
      if (!is_resident(replica) || replica.group.shut_in) continue;
      const std::vector<Port>& own = service.ports_of(replica);
      const bool in_place = index < own.size() && own[index] == port;
      const auto match =
          in_place ? own.begin() + static_cast<ptrdiff_t>(index) : std::ranges::find(own, front_of(port), front_of);
      if (match == own.end()) continue;
      all.add(service, replica);
      if (match->target != port.target) forward.other_targets[replica.address] = match->target;
    }
    forward.addresses = all.best();
    forwards.push_back(std::move(forward));
  }
}

/// By service, with those on other nodes.
std::map<std::string, Destinations> destinations_of(const policy::ServiceMap& services, const dns::MeshView& mesh) {
  std::map<std::string, Destinations> all;
  for (const auto& [key, service] : services) {
    Destinations& own = all[key];
    for (const policy::Replica& replica : service.replicas) {
      if (is_resident(replica)) own.add(service, replica);
    }
  }
  // A service has an entry for each of its networks.
  std::set<std::string_view> seen;
  const auto add = [&seen](Strings& list, const Strings& addresses) {
    std::ranges::copy_if(addresses, std::back_inserter(list),
                         [&seen](const std::string& it) { return seen.insert(it).second; });
  };
  for (const dns::NameEntry& entry : mesh.names) {
    Destinations& remote = all[cat(entry.project, '/', entry.service)];
    add(remote.ready, entry.addresses);
    add(remote.others, entry.fallback);
  }
  return all;
}

/// The addresses that lead to the container that has them. That of one which has crashed is among them, since it will
/// be back, and its peers must not take a sibling for it.
std::set<std::string_view> direct_addresses(const policy::ServiceMap& services, const dns::MeshView& mesh) {
  std::set<std::string_view> direct;
  for (const auto& [network, addresses] : mesh.members) direct.insert(addresses.begin(), addresses.end());
  for (const std::string& address : mesh.diverted) direct.erase(address);
  for (const auto& [key, service] : services) {
    std::set<int> filled;
    for (const policy::Replica& replica : service.replicas) {
      if (is_resident(replica)) filled.insert(replica.replica);
    }
    for (const policy::Replica& replica : service.replicas) {
      if (!replica.diverted() && (replica.live() || !filled.contains(replica.replica))) direct.insert(replica.address);
    }
  }
  return direct;
}

/// Those of the replicas that are not yet ready, or no longer.
std::set<std::string_view> joining_addresses(const policy::ServiceMap& services, const dns::MeshView& mesh) {
  std::set<std::string_view> joining;
  for (const dns::NameEntry& entry : mesh.names) joining.insert(entry.fallback.begin(), entry.fallback.end());
  for (const auto& [key, service] : services) {
    for (const policy::Replica& replica : service.replicas) {
      if (is_resident(replica) && !replica.ready()) joining.insert(replica.address);
    }
  }
  return joining;
}

std::vector<Redirect> redirects_for(const policy::ServiceMap& services, const dns::MeshView& mesh,
                                    const OwnedAddresses& owned) {
  const std::set<std::string_view> direct = direct_addresses(services, mesh);
  const std::set<std::string_view> joining = joining_addresses(services, mesh);
  std::vector<Redirect> redirects;
  for (const auto& [key, destinations] : destinations_of(services, mesh)) {
    const auto addresses = owned.find(key);
    if (addresses == owned.end() || destinations.best().empty()) continue;
    Redirect redirect{.to = destinations.best()};
    for (const Address address : addresses->second) {
      const std::string text = address.text();
      if (direct.contains(text) || contains(redirect.to, text)) continue;
      redirect.from.push_back(text);
      if (joining.contains(text)) redirect.held.push_back(text);
    }
    if (!redirect.from.empty()) redirects.push_back(std::move(redirect));
  }
  return redirects;
}

void add_entries(dns::NameTable& table, const policy::Service& service) {
  const ServiceRecord& record = service.record;
  auto networks = networks_of(record.project, record.current.spec);
  std::set<std::string_view> revisions;
  std::set<int> ready_slots;
  for (const policy::Replica& replica : service.replicas) {
    if (replica.revision != record.current.revision && revisions.insert(replica.revision).second)
      networks.merge(networks_of(record.project, service.version(replica.revision).spec));
    if (replica.ready()) ready_slots.insert(replica.replica);
  }
  for (const auto& [network, membership] : networks) {
    std::vector<Resident> residents;
    for (const policy::Replica& replica : service.replicas) {
      if (is_resident(replica) && contains(replica.group.networks, network))
        residents.push_back({replica.replica, replica.address, replica.container, replica.hostname, replica.ready(),
                             replica.serving()});
    }
    table.entries.push_back(name_entry(record, network, membership, residents, ready_slots));
  }
}

void add_clients(dns::NameTable& table, const policy::Service& service) {
  const ServiceRecord& record = service.record;
  StringMap links;
  for (const auto& [alias, target] : record.policy.links) links[lower(alias)] = lower(target);
  std::map<std::string, dns::ClientGroup> by_revision;
  for (const policy::Replica& replica : service.replicas) {
    if (!on_network(replica)) continue;
    const auto& group = replica.group;
    if (!by_revision.contains(replica.revision)) {
      const Strings& own = service.version(replica.revision).spec.dns;
      by_revision[replica.revision] = {record.project, record.name, group.networks, {}, links, own, group.shut_in};
    }
    by_revision[replica.revision].addresses.push_back(replica.address);
  }
  for (auto& [revision, clients] : by_revision) table.clients.push_back(std::move(clients));
}

}  // namespace

dns::NameEntry name_entry(const ServiceRecord& record, const std::string& network, const Membership& membership,
                          std::span<const Resident> residents, const std::set<int>& ready_slots) {
  dns::NameEntry entry{record.project, record.name, network, membership.aliases};
  const auto [owner, own_name] = cut(network, '/');
  entry.network_name = cat(owner, owner.empty() ? "" : "_", own_name.value_or(""));
  if (record.policy.network_names.contains(network)) entry.network_name = record.policy.network_names.at(network);
  const std::string& given = record.policy.container_name;
  entry.names.push_back(record.name);
  if (!given.empty()) entry.names.push_back(given);
  for (const Resident& resident : residents) {
    if (resident.ready) {
      entry.addresses.push_back(resident.address);
    } else if (record.policy.traffic == Traffic::running || resident.serving) {
      entry.fallback.push_back(resident.address);
    }
    Strings names;
    // A replica's names pass to its new container once that is ready, or is the only one.
    if (resident.ready || !ready_slots.contains(resident.replica))
      names = {given.empty() ? cat(record.project, '-', record.name, '-', resident.replica) : given, resident.hostname};
    if (!contains(names, resident.container)) names.push_back(resident.container);
    std::erase(names, "");
    if (!names.empty()) entry.containers.push_back({resident.address, std::move(names)});
  }
  // As on Docker, the built-in network has no names, or any project could shadow a name of the LAN for all on it.
  if (network == cat('/', bridge_network)) {
    entry.names.clear();
    for (dns::NamedContainer& container : entry.containers) container.names.clear();
  }
  return entry;
}

bool is_served(const policy::Service& service, const dns::MeshView& mesh) {
  const auto is_it = [&record = service.record](const dns::NameEntry& entry) {
    return entry.project == record.project && entry.service == record.name && !entry.addresses.empty();
  };
  return std::ranges::any_of(service.replicas, &policy::Replica::serving) ||
         (service.placed() && std::ranges::any_of(mesh.names, is_it));
}

FirewallState firewall_for(const policy::ServiceMap& services, const dns::MeshView& mesh, const OwnedAddresses& owned) {
  FirewallState state{.redirects = redirects_for(services, mesh, owned)};
  std::map<std::string, std::set<uint32_t>> members;
  for (const auto& [key, service] : services) {
    // Ended ones count too, so that a restart needs no change.
    for (const policy::Replica& replica : service.replicas) {
      for (const std::string& network : replica.group.networks) members[network].insert(replica.group.id);
      if (replica.group.shut_in) state.shut_in.insert(replica.group.id);
      if (replica.group.host_access) state.host_access.insert(replica.group.id);
    }
    add_forwards(state.forwards, service, services);
  }
  for (const auto& [network, groups] : members) {
    for (const uint32_t from : groups) {
      for (const uint32_t to : groups) state.neighbours.emplace(from, to);
      for (const std::string& address : mesh.members.contains(network) ? mesh.members.at(network) : Strings{})
        state.remote_neighbours.emplace(from, address);
    }
  }
  for (const dns::MeshPeer& peer : mesh.peers) {
    for (const std::string& network : peer.networks) state.peer_access[peer.subnet].merge(std::set(members[network]));
  }
  return state;
}

bool only_some_join(const policy::ServiceMap& services, const std::vector<Redirect>& before,
                    const std::vector<Redirect>& after) {
  const auto leaves = [](const auto& entry) {
    return entry.second.any_replica([](auto& it) { return it.live() && it.dismissed; });
  };
  const auto goes_on = [&after](const Redirect& old) {
    return std::ranges::any_of(after, [&old](const Redirect& now) {
      const auto in_to = [&now](const std::string& it) { return contains(now.to, it); };
      const auto stays = [&](const std::string& it) { return in_to(it) || contains(now.from, it); };
      return old == now || (now.to.size() > old.to.size() && std::ranges::all_of(old.to, in_to) &&
                            std::ranges::all_of(old.from, stays));
    });
  };
  const bool launching =
      std::ranges::any_of(services, [](auto& it) { return it.second.any_replica(&policy::Replica::launching); });
  const auto awaits_more = [&](const Redirect& now) { return launching || !now.held.empty() || contains(before, now); };
  return before != after && std::ranges::all_of(after, awaits_more) && std::ranges::all_of(before, goes_on) &&
         std::ranges::none_of(services, leaves);
}

dns::NameTable names_for(const policy::ServiceMap& services, const dns::MeshView& mesh) {
  dns::NameTable table{.entries = mesh.names};
  for (const dns::MeshPeer& peer : mesh.peers) table.peer_subnets.push_back(peer.subnet);
  for (const auto& [key, service] : services) {
    add_entries(table, service);
    add_clients(table, service);
  }
  return table;
}

}  // namespace berth::network
