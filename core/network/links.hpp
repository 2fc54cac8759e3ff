// SPDX-License-Identifier: Apache-2.0
// An instance's link to the node. Any thread.
#pragma once

#include <berth/services.hpp>

#include "core/model/addressing.hpp"

namespace berth::network {

struct Link {
  LinkAddresses addresses;  ///< Not empty.
  uint32_t group = 0;       ///< What the firewall knows it by.
  std::optional<Mac> mac;   ///< The instance's end's. By default it follows from the first address.
  int mtu = 0;
  Subnet node_subnet;
};

/// That of the node's end, which follows from the instance's first address.
std::string link_name(Address address);
/// Whether there is such a link, whoever's that is.
bool is_wired(Address address);

// Each replaces a link that an earlier instance left at that address.
/// Joins a network namespace to the node by a veth pair, which goes when the namespace does.
Result<> wire_namespace(const Link& link, int network_namespace);
Result<TapReply> make_tap(const Link& link);

/// For the link of the instance that has this first address.
Result<> move_to_group(Address address, uint32_t group);

/// What an instance has sent and received, since its link was made.
struct LinkTraffic {
  int64_t received_bytes = 0;
  int64_t received_packets = 0;
  int64_t sent_bytes = 0;
  int64_t sent_packets = 0;
};
std::optional<LinkTraffic> traffic_of(Address address);

/// For a link of the node's. Succeeds on a kernel without IPv6, if it is to be off.
Result<> set_ipv6(const std::string& link, bool on);

/// The MTU of the default route, or Ethernet's if that is less.
int uplink_mtu();

}  // namespace berth::network
