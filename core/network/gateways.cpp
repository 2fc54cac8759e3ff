// SPDX-License-Identifier: Apache-2.0
#include "core/network/gateways.hpp"

#include <net/if.h>

#include "core/network/links.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

/// Nothing if it is berth's, or has gone since it was listed.
std::optional<std::string> name_of_foreign_link(int index) {
  std::array<char, IF_NAMESIZE> name{};
  if (::if_indextoname(index, name.data()) == nullptr || is_own_link(name.data())) return std::nullopt;
  return name.data();
}

/// The gateway of the node's own subnet has no prefix, and the others have theirs.
bool is_of_node_subnet(const AssignedAddress& gateway) { return gateway.prefix == gateway.address.bits(); }

Result<std::vector<AssignedAddress>> gateways_on(Netlink& node) {
  auto all = BERTH_TRY(node.addresses());
  std::erase_if(all, [link = node.index_of(gateway_link)](const AssignedAddress& it) { return it.link != link; });
  return all;
}

}  // namespace

Result<> raise_gateway(Netlink& node, const Subnet& subnet) {
  if (node.index_of(gateway_link) == 0) {
    // The link only holds addresses, so an empty bridge does where the kernel has no dummy driver.
    if (!node.add_link(gateway_link, "dummy")) BERTH_TRY(node.add_link(gateway_link, "bridge"));
    BERTH_TRY(set_ipv6(gateway_link, false));
  }
  const int link = node.index_of(gateway_link);
  BERTH_TRY(node.add_address({.address = subnet.gateway(), .link = link}));
  BERTH_TRY(node.set_up(link));
  return node.add_route({.destination = subnet});
}

Result<> set_other_gateways(Netlink& node, const std::map<Subnet, ServedSubnet>& subnets) {
  const int link = node.index_of(gateway_link);
  std::vector<AssignedAddress> wanted;
  for (const auto& [subnet, served] : subnets) wanted.push_back({served.gateway, subnet.prefix, link});
  for (const AssignedAddress& old : BERTH_TRY(gateways_on(node))) {
    if (is_of_node_subnet(old) || contains(wanted, old)) continue;
    (void)node.remove_route({.destination = {old.address.masked(old.prefix), old.prefix}});
    (void)node.remove_address(old);
  }
  for (const auto& [subnet, served] : subnets) {
    if (subnet.base.ipv6) BERTH_TRY(set_ipv6(gateway_link, true));
    BERTH_TRY(node.add_address({served.gateway, subnet.prefix, link}));
    BERTH_TRY(node.add_route({.destination = subnet}));
  }
  return {};
}

void lower_gateways(Netlink& node, const Subnet& subnet) {
  (void)set_other_gateways(node, {});
  (void)node.remove_route({.destination = subnet});
  (void)node.remove_link(node.index_of(gateway_link));
}

std::optional<Subnet> find_node_subnet(Netlink& node) {
  const auto routes = node.routes().value_or({});
  for (const AssignedAddress& gateway : gateways_on(node).value_or({})) {
    for (const Route& route : routes) {
      if (is_of_node_subnet(gateway) && route.link == 0 && route.destination.gateway() == gateway.address)
        return route.destination;
    }
  }
  return std::nullopt;
}

Result<std::optional<std::string>> find_clash(const Subnet& subnet, bool wider_routes) {
  Netlink node = BERTH_TRY(Netlink::open());
  const auto gateways = BERTH_TRY(gateways_on(node));
  for (const Route& route : BERTH_TRY(node.routes())) {
    // A VPN takes over the default route with two that are half as wide.
    const Subnet& theirs = route.destination;
    if (!theirs.overlaps(subnet) || theirs.prefix <= 1 || (!wider_routes && theirs.prefix < subnet.prefix)) continue;
    const auto link = name_of_foreign_link(route.link);
    const auto is_inside = [&theirs](const AssignedAddress& it) { return theirs.contains(it.address); };
    if (route.link != 0 ? !link : theirs == subnet || std::ranges::any_of(gateways, is_inside)) continue;
    return std::optional(cat("the route to ", theirs.text(), link ? " on " + *link : ""));
  }
  for (const AssignedAddress& own : BERTH_TRY(node.addresses())) {
    if (const auto link = subnet.contains(own.address) ? name_of_foreign_link(own.link) : std::nullopt)
      return std::optional(cat("the address ", own.address.text(), " on ", *link));
  }
  return std::optional<std::string>();
}

}  // namespace berth::network
