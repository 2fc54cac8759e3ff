// SPDX-License-Identifier: Apache-2.0
#include "core/network/port_holding.hpp"

#include "core/network/firewall_state.hpp"
#include "core/network/netlink.hpp"

namespace berth::network {
namespace {

constexpr uint16_t dns_port = 53;

/// Our resolver, and systemd's, have port 53 at addresses of their own, so it cannot be bound at all addresses at once.
Strings ipv4_addresses_for_dns() {
  Strings found{"127.0.0.1"};
  auto node = Netlink::open();
  if (!node) return found;
  const int gateways = node->index_of(gateway_link);
  for (const AssignedAddress& own : node->addresses().value_or({})) {
    if (!own.address.ipv6 && !own.address.is_loopback() && own.link != gateways) found.push_back(own.address.text());
  }
  return found;
}

/// As HeldPorts has them.
Strings addresses_of(const ServicePort& port) {
  if (port.published != dns_port || port.size() > 1 || !port.is_on_every_address() || !port.has_ipv4())
    return {port.ipv4_only ? "0.0.0.0" : port.host_ip};
  Strings addresses = ipv4_addresses_for_dns();
  if (port.has_ipv6()) addresses.emplace_back("::");
  return addresses;
}

/// With those that a replica of the version before still serves, unless they have passed to others.
ServicePorts ports_to_hold(const policy::Service& service, const policy::ServiceMap& services) {
  ServicePorts ports = service.record.published;
  for (const policy::Replica& replica : service.replicas) {
    if (!replica.live() || replica.address.empty() || service.ports_of(replica) == service.record.published) continue;
    for (const ServicePort& old : service.ports_of(replica)) {
      const auto has_it = [&old](const auto& other) { return clashes(old, other.second.record.published); };
      if (!clashes(old, ports) && std::ranges::none_of(services, has_it)) ports.push_back(old);
    }
  }
  return ports;
}

}  // namespace

bool holds_its_ports(const policy::Service& service) {
  const ServiceRecord& record = service.record;
  if (record.current.spec.network_host) return false;
  if (service.any_replica(&policy::Replica::live)) return true;
  const auto runs = [](const auto& entry) { return entry.second->desired == DesiredState::run; };
  if (service.placed()) return std::ranges::any_of(service.assignments, runs);
  return !record.removing && std::ssize(record.stopped) < record.policy.replicas;
}

ServicePorts ports_in_effect(const policy::Service& service, ServicePorts ports) {
  if (service.record.policy.guarded_ports) return ports;
  for (ServicePort& port : ports) port.ipv4_only = port.host_ip.empty();
  return ports;
}

relay::Holdings holdings_of(const policy::ServiceMap& services) {
  relay::Holdings holdings;
  for (const auto& [key, service] : services) {
    if (!holds_its_ports(service)) continue;
    for (const ServicePort& port : ports_in_effect(service, ports_to_hold(service, services))) {
      for (std::string& address : addresses_of(port))
        holdings[key].push_back({std::move(address), port.protocol, port.published, port.size()});
    }
  }
  return holdings;
}

Result<> check_port_is_free(const ServicePort& port, const ServicePorts& own) {
  Strings addresses = addresses_of(port);
  if (addresses == Strings{""}) addresses = {"0.0.0.0", "::"};
  for (const std::string& address : addresses) {
    ServicePort single{.published = port.published, .host_ip = address, .protocol = port.protocol};
    for (int done = 0; done < port.size(); ++done, ++single.published) {
      if (clashes(single, own)) continue;
      const Endpoint endpoint{BERTH_TRY(Address::parse(address)), single.published};
      const auto bound = endpoint.bind(port.protocol == Protocol::tcp ? SOCK_STREAM : SOCK_DGRAM, {.ipv6_only = true});
      if (bound || (bound.error().system_code == EAFNOSUPPORT && port.has_ipv4())) continue;
      if (bound.error().system_code == EADDRINUSE)
        return fail(Status::conflict, "port ", single.name(), " is in use by a program on the node");
      if (bound.error().system_code != EADDRNOTAVAIL) return bound.error();
      return fail(Status::conflict, "port ", single.name(), " cannot be published on ", address,
                  ", which is not an address of the node's");
    }
  }
  return {};
}

}  // namespace berth::network
