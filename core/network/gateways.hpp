// SPDX-License-Identifier: Apache-2.0
// The link berth0, which has the node's address in each subnet that it serves.
#pragma once

#include "core/network/firewall_state.hpp"
#include "core/network/netlink.hpp"

namespace berth::network {

/// Makes the link if need be, with the gateway of the node's subnet and a route that makes the rest unreachable.
Result<> raise_gateway(Netlink& node, const Subnet& subnet);
/// The same for exactly these other subnets.
Result<> set_other_gateways(Netlink& node, const std::map<Subnet, ServedSubnet>& subnets);
void lower_gateways(Netlink& node, const Subnet& subnet);

/// The node's subnet, if a node has set its network up here.
std::optional<Subnet> find_node_subnet(Netlink& node);

/// What the machine has in this subnet that is not berth's, such as "the route to 10.0.0.0/8 on eth0". A route to a
/// wider subnet counts only with `wider_routes`.
Result<std::optional<std::string>> find_clash(const Subnet& subnet, bool wider_routes);

}  // namespace berth::network
