// SPDX-License-Identifier: Apache-2.0
#include "core/network/port_forwards.hpp"

#include "core/network/destinations.hpp"
#include "core/network/port_holding.hpp"

namespace berth::network {
namespace {

bool takes_ports(const policy::Replica& replica) { return is_resident(replica) && !replica.group.shut_in; }

auto scope_of(const ServicePort& port) { return std::tuple(port.protocol, port.host_ip, port.ipv4_only); }

Forward forward_to(const policy::Service& service, const ServicePort& first, const Destinations& destinations) {
  const ServiceRecord& record = service.record;
  Forward forward{.name = cat(record.key(), ' ', first.host_ip, first.ipv4_only ? " 4 " : " ", first.name()),
                  .ports = ports_in_effect(service, {first}),
                  .guarded = record.policy.guarded_ports};
  for (const Destination& destination : destinations.best()) {
    forward.addresses.push_back(destination.address);
    const LinkAddresses& own = destination.replica->addresses;
    const auto ipv6 = std::ranges::find_if(own, &LinkAddress::is_ipv6);
    if (ipv6 != own.end() && forward.ports.front().has_ipv6()) forward.addresses6.push_back(ipv6->address);
  }
  return forward;
}

/// For ports that all its replicas have.
void add_common_forwards(std::vector<Forward>& forwards, const policy::Service& service, const ServicePorts& ports) {
  Destinations all;
  for (const policy::Replica& replica : service.replicas)
    if (takes_ports(replica)) all.add(service, replica);
  if (all.best().empty() && !holds_its_ports(service)) return;
  const auto first = std::ssize(forwards);
  for (const ServicePort& port : ports_in_effect(service, ports)) {
    const auto same = std::find_if(forwards.begin() + first, forwards.end(),
                                   [&port](const Forward& it) { return scope_of(it.ports.front()) == scope_of(port); });
    if (same != forwards.end()) {
      same->ports.push_back(port);
    } else {
      forwards.push_back(forward_to(service, port, all));
    }
  }
}

/// The one of the ranges that has all of `port`, if any.
const ServicePort* find_cover(const ServicePorts& ranges, const ServicePort& port) {
  const auto found = std::ranges::find_if(ranges, [&port](const ServicePort& it) {
    return it.protocol == port.protocol && it.host_ip == port.host_ip && it.covers(port.published) &&
           it.covers(port.published + port.size() - 1);
  });
  return found != ranges.end() ? &*found : nullptr;
}

using ReplicaPorts = std::vector<std::pair<const policy::Replica*, ServicePorts>>;

/// It leads only to the replicas whose version publishes it, and to each at its own target.
Forward forward_across_versions(const policy::Service& service, const ReplicaPorts& replicas, const ServicePort& port) {
  Destinations all;
  std::map<std::string, uint16_t> other_targets;
  for (const auto& [replica, ranges] : replicas) {
    const ServicePort* own = find_cover(ranges, port);
    if (own == nullptr) continue;
    all.add(service, *replica);
    const auto target = static_cast<uint16_t>(own->target + port.published - own->published);
    if (target == port.target) continue;
    other_targets[replica->address] = target;
    for (const LinkAddress& further : replica->addresses) other_targets[further.address] = target;
  }
  Forward forward = forward_to(service, port, all);
  forward.other_targets = std::move(other_targets);
  return forward;
}

// The first rule that takes a connection decides. So where an old range and a new one overlap, the old comes first.
void add_overlapping_forwards(std::vector<Forward>& forwards, const policy::Service& service,
                              const policy::ServiceMap& services) {
  const ServicePorts current = as_ranges(service.record.published);
  ReplicaPorts replicas;
  for (const policy::Replica& replica : service.replicas)
    if (takes_ports(replica)) replicas.emplace_back(&replica, as_ranges(service.ports_of(replica)));
  ServicePorts ports;
  for (const auto& [replica, ranges] : replicas) {
    for (const ServicePort& old : ranges) {
      const auto has_taken_it = [&](const auto& other) {
        return &other.second != &service && clashes(old, other.second.record.published);
      };
      const auto is_same = [&old](const ServicePort& it) {
        return find_cover({it}, old) != nullptr && it.size() == old.size();
      };
      if (std::ranges::none_of(current, is_same) && std::ranges::none_of(ports, is_same) &&
          std::ranges::none_of(services, has_taken_it))
        ports.push_back(old);
    }
  }
  const size_t old_count = ports.size();
  ports.insert(ports.end(), current.begin(), current.end());
  for (size_t index = 0; index < ports.size(); ++index) {
    Forward forward = forward_across_versions(service, replicas, ports[index]);
    if (!forward.addresses.empty() || (index >= old_count && holds_its_ports(service)))
      forwards.push_back(std::move(forward));
  }
}

void add_forwards(std::vector<Forward>& forwards, const policy::Service& service, const policy::ServiceMap& services) {
  const ServicePorts& published = service.record.published;
  const auto differs = [&](const policy::Replica& it) { return takes_ports(it) && service.ports_of(it) != published; };
  if (service.any_replica(differs)) return add_overlapping_forwards(forwards, service, services);
  if (!published.empty()) add_common_forwards(forwards, service, published);
}

}  // namespace

std::vector<Forward> forwards_for(const policy::ServiceMap& services) {
  std::vector<Forward> forwards;
  for (const auto& [key, service] : services) add_forwards(forwards, service, services);
  return forwards;
}

}  // namespace berth::network
