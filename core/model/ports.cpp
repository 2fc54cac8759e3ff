// SPDX-License-Identifier: Apache-2.0
#include "core/model/ports.hpp"

namespace berth {

bool ServicePort::extend_by(const ServicePort& next) {
  const bool follows = is_fixed() && next.is_fixed() && next.target == target + size() &&
                       next.published == published + size() &&
                       std::tie(host_ip, protocol, ipv4_only) == std::tie(next.host_ip, next.protocol, next.ipv4_only);
  if (follows) count = static_cast<uint16_t>(size() + next.size());
  return follows;
}

Result<> validate(const ServicePort& port) {
  const int last = std::max(port.target, port.published) + port.size() - 1;
  if (port.target == 0 || last > UINT16_MAX || (port.published_last != 0 && port.published_last < port.published))
    return invalid("a port must be between 1 and 65535, and a range must rise");
  if (port.size() > 1 && !port.is_fixed()) return invalid("a port with a count needs the first port to publish on");
  if (port.host_ip.empty()) return {};
  const Address address = BERTH_TRY(Address::parse(port.host_ip).within("ports"));
  if (address.ipv6 && address.is_link_local())
    return invalid("ports: a port cannot be published on the link-local address ", port.host_ip, " alone");
  return {};
}

bool clashes(const ServicePort& port, const ServicePorts& others) {
  return std::ranges::any_of(others, [&port](const ServicePort& other) {
    return (other.covers(port.published) || port.covers(other.published)) && other.protocol == port.protocol &&
           ((other.has_ipv4() && port.has_ipv4()) || (other.has_ipv6() && port.has_ipv6())) &&
           (other.is_on_every_address() || port.is_on_every_address() || other.host_ip == port.host_ip);
  });
}

ServicePorts one_by_one(const ServicePorts& ports) {
  ServicePorts singles;
  for (ServicePort port : ports) {
    const int size = port.size();
    port.count = 0;
    for (int done = 0; done < size; ++done, ++port.target, ++port.published) singles.push_back(port);
  }
  return singles;
}

ServicePorts as_ranges(const ServicePorts& ports) {
  ServicePorts ranges;
  for (const ServicePort& port : ports)
    if (ranges.empty() || !ranges.back().extend_by(port)) ranges.push_back(port);
  return ranges;
}

std::vector<Port> to_backend_ports(const ServicePorts& ports) {
  std::vector<Port> given;
  for (const ServicePort& it : one_by_one(ports))
    given.push_back({it.target, it.published, it.published_last, it.ipv4_only ? "0.0.0.0" : it.host_ip, it.protocol});
  return given;
}

ServicePorts from_backend_ports(const std::vector<Port>& ports) {
  ServicePorts shown;
  for (const Port& it : ports) shown.push_back({it.target, it.published, it.published_last, it.host_ip, it.protocol});
  return shown;
}

}  // namespace berth
