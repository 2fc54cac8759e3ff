// SPDX-License-Identifier: Apache-2.0
#include "core/network/topology.hpp"

#include "core/network/destinations.hpp"
#include "core/network/port_forwards.hpp"
#include "core/policy/resources/catalog.hpp"

namespace berth::network {
namespace {

/// By service, with those on other nodes.
std::map<std::string, Destinations, std::less<>> destinations_of(const policy::ServiceMap& services,
                                                                 const dns::MeshView& mesh) {
  std::map<std::string, Destinations, std::less<>> all;
  for (const auto& [key, service] : services) {
    Destinations& own = all[key];
    for (const policy::Replica& replica : service.replicas) {
      if (is_resident(replica)) own.add(service, replica);
    }
  }
  // A service has an entry for each of its networks.
  std::set<std::string_view> seen;
  const auto add = [&seen](std::vector<Destination>& list, const Strings& addresses) {
    for (const std::string& address : addresses)
      if (seen.insert(address).second) list.push_back({address});
  };
  for (const dns::NameEntry& entry : mesh.names) {
    Destinations& remote = all[cat(entry.project, '/', entry.service)];
    add(remote.ready, entry.addresses);
    add(remote.others, entry.fallback);
  }
  return all;
}

void add_addresses(std::set<std::string_view>& addresses, const policy::Replica& replica) {
  addresses.insert(replica.address);
  for (const LinkAddress& own : replica.addresses) addresses.insert(own.address);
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
      if (!replica.diverted() && (replica.live() || !filled.contains(replica.replica))) add_addresses(direct, replica);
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
      if (is_resident(replica) && !replica.ready()) add_addresses(joining, replica);
    }
  }
  return joining;
}

std::vector<Redirect> redirects_for(const policy::ServiceMap& services, const dns::MeshView& mesh,
                                    const OwnedAddresses& owned) {
  const std::set<std::string_view> direct = direct_addresses(services, mesh);
  const std::set<std::string_view> joining = joining_addresses(services, mesh);
  std::vector<Redirect> redirects;
  const auto destinations = destinations_of(services, mesh);
  for (const auto& [owner, addresses] : owned) {
    const auto [key, subnet] = cut(owner, ' ');
    const auto found = destinations.find(key);
    if (found == destinations.end()) continue;
    Redirect redirect;
    for (const Destination& destination : found->second.best())
      redirect.to.push_back(destination.address_in(subnet.value_or("")));
    std::erase(redirect.to, "");
    if (redirect.to.empty()) continue;
    for (const Address address : addresses) {
      const std::string text = address.text();
      if (direct.contains(text) || contains(redirect.to, text)) continue;
      redirect.from.push_back(text);
      if (joining.contains(text)) redirect.held.push_back(text);
    }
    if (!redirect.from.empty()) redirects.push_back(std::move(redirect));
  }
  return redirects;
}

Resident resident_on(const std::string& network, const policy::Replica& replica) {
  Resident resident{replica.replica,  replica.address, replica.container,
                    replica.hostname, replica.ready(), replica.serving()};
  for (const LinkAddress& own : replica.addresses) {
    if (!contains(own.networks, network)) continue;
    std::string& place = own.is_ipv6() ? resident.address6 : resident.address;
    place = own.address;
  }
  return resident;
}

void add_entries(dns::NameTable& table, const policy::Service& service) {
  const ServiceRecord& record = service.record;
  // As on Docker, its names exist only while it runs.
  if (record.standalone && !service.any_replica(is_resident)) return;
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
        residents.push_back(resident_on(network, replica));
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
    for (const LinkAddress& own : replica.addresses)
      if (own.address != replica.address) by_revision[replica.revision].addresses.push_back(own.address);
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
    Strings addresses{resident.address};
    if (!resident.address6.empty()) addresses.push_back(resident.address6);
    if (resident.ready || record.policy.traffic == Traffic::running || resident.serving)
      std::ranges::copy(addresses, std::back_inserter(resident.ready ? entry.addresses : entry.fallback));
    Strings names;
    // A replica's names pass to its new container once that is ready, or is the only one.
    if (resident.ready || !ready_slots.contains(resident.replica))
      names = {given.empty() ? cat(record.project, '-', record.name, '-', resident.replica) : given, resident.hostname};
    if (!contains(names, resident.container)) names.push_back(resident.container);
    if (record.standalone && !contains(names, record.name.substr(0, 12))) names.push_back(record.name.substr(0, 12));
    std::erase(names, "");
    if (names.empty()) continue;
    for (const std::string& address : addresses) entry.containers.push_back({address, names});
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
  FirewallState state{.forwards = forwards_for(services), .redirects = redirects_for(services, mesh, owned)};
  for (const auto& [key, service] : services) {
    // Ended ones count too, so that a restart needs no change.
    for (const policy::Replica& replica : service.replicas) {
      if (replica.group.id != 0) state.groups.try_emplace(replica.group.id, replica.group);
      for (const LinkAddress& own : replica.addresses) {
        if (own.subnet.empty()) continue;
        state.subnets[Subnet::parse(own.subnet).value_or({})] = {Address::parse(own.gateway).value_or({}),
                                                                 own.of_node ? "" : own.networks.front()};
      }
    }
  }
  state.remote_members = mesh.members;
  for (const dns::MeshPeer& peer : mesh.peers) state.peer_networks[peer.subnet] = peer.networks;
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
  for (const auto& [key, service] : services) {
    add_entries(table, service);
    add_clients(table, service);
  }
  return table;
}

std::map<std::string, Strings> allowed_names_for(const policy::ServiceMap& services, const Restrictions& restrictions) {
  std::map<std::string, Strings> allowed;
  for (const auto& [id, limit] : restrictions) allowed[limit.address.text()] = limit.allowed.names;
  for (const auto& [key, service] : services) {
    for (const policy::Replica& replica : service.replicas) {
      if (replica.addresses.empty() || !restrictions.contains(replica.instance)) continue;
      for (const LinkAddress& own : replica.addresses)
        allowed[own.address] = restrictions.at(replica.instance).allowed.names;
    }
  }
  return allowed;
}

}  // namespace berth::network
