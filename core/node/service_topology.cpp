#include "core/node/service_view.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

bool on_network(const Replica& replica) { return replica.live() && !replica.address.empty(); }

Strings serving_addresses(const Service& service, const std::string& network = {}) {
  Strings addresses;
  for (const Replica& replica : service.replicas) {
    const bool there = network.empty() ? !replica.group.shut_in : contains(replica.group.networks, network);
    if (on_network(replica) && replica.serving() && there) addresses.push_back(replica.address);
  }
  return addresses;
}

void add_entries(NameTable& table, const Service& service) {
  const ServiceRecord& record = service.record;
  auto networks = networks_of(record.project, record.current.spec);
  std::set<std::string_view> revisions;
  for (const Replica& replica : service.replicas) {
    if (replica.revision != record.current.revision && revisions.insert(replica.revision).second)
      networks.merge(networks_of(record.project, service.version(replica.revision).spec));
  }
  for (const auto& [network, membership] : networks)
    table.entries.emplace_back(name_entry(record, network, membership)).addresses = serving_addresses(service, network);
}

void add_askers(NameTable& table, const Service& service) {
  StringMap links;
  for (const auto& [alias, target] : service.record.policy.links) links[lower(alias)] = lower(target);
  std::map<std::string, Askers> by_revision;
  for (const Replica& replica : service.replicas) {
    if (!on_network(replica)) continue;
    if (!by_revision.contains(replica.revision)) {
      by_revision[replica.revision] = {service.record.project,
                                       service.record.name,
                                       replica.group.networks,
                                       {},
                                       links,
                                       service.version(replica.revision).spec.dns,
                                       replica.group.shut_in};
    }
    by_revision[replica.revision].addresses.push_back(replica.address);
  }
  for (auto& [revision, askers] : by_revision) table.askers.push_back(std::move(askers));
}

}  // namespace

std::map<std::string, Membership> networks_of(const std::string& project, const ReplicaSpec& spec) {
  std::map<std::string, Membership> networks;
  for (const auto& [name, membership] : spec.networks)
    networks[contains(name, '/') ? name : cat(membership.external ? "" : project, '/', name)] = membership;
  if (networks.empty() && !spec.network_host && !spec.network_none) networks[project + "/default"];
  return networks;
}

NameEntry name_entry(const ServiceRecord& record, const std::string& network, const Membership& membership) {
  NameEntry entry{record.project, record.name, network, membership.aliases};
  const auto [owner, own_name] = cut(network, '/');
  entry.network_name = cat(owner, owner.empty() ? "" : "_", own_name.value_or(""));
  if (record.policy.network_names.contains(network)) entry.network_name = record.policy.network_names.at(network);
  entry.names.push_back(record.name);
  if (!record.policy.container_name.empty()) entry.names.push_back(record.policy.container_name);
  return entry;
}

FirewallState firewall_for(const ServiceMap& services, const MeshView& mesh) {
  FirewallState state;
  std::map<std::string, std::set<uint32_t>> members;
  for (const auto& [key, service] : services) {
    // Ended ones count too, so that a restart needs no change.
    for (const Replica& replica : service.replicas) {
      for (const std::string& network : replica.group.networks) members[network].insert(replica.group.id);
      if (replica.group.shut_in) state.shut_in.insert(replica.group.id);
    }
    for (const Port& port : service.record.published) state.forwards.push_back({port, serving_addresses(service)});
  }
  for (const auto& [network, groups] : members) {
    for (const uint32_t from : groups) {
      for (const uint32_t to : groups) state.neighbours.emplace(from, to);
      for (const std::string& address : mesh.members.contains(network) ? mesh.members.at(network) : Strings{})
        state.remote_neighbours.emplace(from, address);
    }
  }
  for (const MeshPeer& peer : mesh.peers) {
    for (const std::string& network : peer.networks) state.visitors[peer.subnet].merge(std::set(members[network]));
  }
  return state;
}

NameTable names_for(const ServiceMap& services, const MeshView& mesh) {
  NameTable table{.entries = mesh.names};
  for (const MeshPeer& peer : mesh.peers) table.peer_subnets.push_back(peer.subnet);
  for (const auto& [key, service] : services) {
    add_entries(table, service);
    add_askers(table, service);
  }
  return table;
}

}  // namespace berth
