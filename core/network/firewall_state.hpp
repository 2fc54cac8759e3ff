// SPDX-License-Identifier: Apache-2.0
// All that berth's firewall rules depend on, and the names and marks that they use.
#pragma once

#include <set>

#include "core/model/service_state.hpp"

namespace berth::network {

inline constexpr const char* gateway_link = "berth0";

/// Every instance's link has a name that begins so.
inline constexpr std::string_view instance_link_prefix = "bth";

/// And that to other nodes so.
inline constexpr std::string_view mesh_link_prefix = "bmesh";

inline bool is_own_link(std::string_view name) {
  return name == gateway_link || name.starts_with(instance_link_prefix) || name.starts_with(mesh_link_prefix);
}

// Packets have these two marks only while the machine's other filters look at them: to Podman and CNI, which come
// later, 0x2000 means "masquerade this".
/// berth's rules have judged it. Administrators' own rules accept this.
inline constexpr std::string_view judged_mark = "0x00002000";
/// And the machine's firewall has had its say, or has none. The exceptions that berth adds there accept this.
inline constexpr std::string_view cleared_mark = "0x00001000";

// These two are marks of connections.
/// A Redirect led it elsewhere.
inline constexpr uint32_t redirected_mark = 0x2000;
/// It is for a published port, and has to pass the machine's input filters, or has.
inline constexpr uint32_t screened_mark = 0x1000;

/// Where Docker's resolver answers, 127.0.0.11. A service routes it to the node.
inline constexpr Address docker_resolver{0x7F00000B};

/// The NFLOG group that hears of services' refused connections to the node.
inline constexpr uint16_t refusal_log_group = 0xBE00;

/// The group of the links through which `berth doctor` sends packets. They reach only each other and the resolver.
inline constexpr uint32_t doctor_group = 0x62000000;

/// Ports of one service, with one protocol and host address, that lead to the same replicas.
struct Forward {
  std::string name;  ///< No other has it, and it does not change with the replicas.
  ServicePorts ports;
  Strings addresses;   ///< Those that take the traffic, in turn.
  Strings addresses6;  ///< Without any, IPv6 goes through the relay.
  /// By address, for a replica of another version, which listens elsewhere. There is then only one entry in `ports`.
  std::map<std::string, uint16_t> other_targets;
  bool guarded = false;  ///< As in ServicePolicy.

  [[nodiscard]] uint16_t target_at(const std::string& address, const ServicePort& port) const {
    return other_targets.contains(address) ? other_targets.at(address) : port.target;
  }
  /// The port that covers this number, if any.
  [[nodiscard]] const ServicePort* find(uint16_t published) const {
    const auto found = std::ranges::find_if(ports, [published](const ServicePort& it) { return it.covers(published); });
    return found != ports.end() ? &*found : nullptr;
  }
  bool operator==(const Forward&) const = default;
};

/// Addresses that a service's names once gave, and that now lead on to its replicas, on this node or another. They are
/// all of one family.
struct Redirect {
  Strings from;
  Strings to;  ///< Not empty.
  /// Those of `from` that a new container has. The replicas in `to` still reach it, or it could never join them.
  Strings held;
  bool operator==(const Redirect&) const = default;
};

/// A subnet in which containers have addresses, other than the node's IPv4 subnet.
struct ServedSubnet {
  Address gateway;
  std::string network;  ///< Whose it is. Empty for the node's.
  bool operator==(const ServedSubnet&) const = default;
};

/// The machine forwards only because berth made it. So all else that would pass through it is dropped, as it was.
struct ForwardingGuard {
  std::set<int> forwarding_links;  ///< Those that somebody else has set to forward.
  std::set<int> links;             ///< All but berth's. A bridge's own traffic may meet the rules too.
  bool operator==(const ForwardingGuard&) const = default;
};

struct FirewallState {
  std::map<uint32_t, LinkGroup> groups;  ///< A job's link has none.
  std::map<Subnet, ServedSubnet> subnets;
  std::vector<Forward> forwards;
  std::vector<Redirect> redirects;
  // Groups do not travel, so the node that a connection leaves judges it by its address, which that node was told of
  // along with the name. The other node checks only that the first has work on a network of the destination's.
  std::map<std::string, Strings> remote_members;  ///< By network, its addresses on other nodes.
  std::map<std::string, Strings> peer_networks;   ///< By another node's subnet, the networks that it may reach.
  uint16_t resolver_port = 0;
  bool log_refusals = false;
  bool host_filters_input = false;
  std::set<int> uplinks;  ///< Only those that are named like another engine's bridge.
  std::optional<ForwardingGuard> guard;
  std::optional<ForwardingGuard> guard6;

  bool operator==(const FirewallState&) const = default;
};

}  // namespace berth::network
