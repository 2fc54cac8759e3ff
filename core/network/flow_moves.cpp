// SPDX-License-Identifier: Apache-2.0
#include "core/network/flow_moves.hpp"

#include "core/model/protocol/relay.hpp"
#include "core/network/connections.hpp"
#include "core/network/netlink.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

using Forwards = std::vector<const Forward*>;

/// The UDP forwards of `own` that `others` do not have as they are.
Forwards udp_forwards_only_in(const std::vector<Forward>& own, const std::vector<Forward>& others) {
  Forwards found;
  for (const Forward& forward : own) {
    if (forward.ports.front().protocol == Protocol::udp && !contains(others, forward)) found.push_back(&forward);
  }
  return found;
}

/// The destination must be one of the node's.
bool takes(const Forward& forward, const Endpoint& destination) {
  const ServicePort* port = forward.find(destination.port);
  if (port == nullptr) return false;
  const Address& address = destination.address;
  if (relay::entrances.contains(address)) return port->has_ipv6() && address == relay::entrance_for(port->host_ip);
  return (address.ipv6 ? port->has_ipv6() : port->has_ipv4()) &&
         (port->is_on_every_address() || port->host_ip == address.text());
}

bool goes_where_it_should(const Flow& flow, const Forward& forward) {
  const Strings& addresses = flow.original.address.ipv6 ? forward.addresses6 : forward.addresses;
  if (flow.translated == flow.original) return addresses.empty();
  const std::string address = flow.translated.address.text();
  const ServicePort& port = *forward.find(flow.original.port);
  const int target = forward.target_at(address, port) + flow.original.port - port.published;
  return contains(addresses, address) && flow.translated.port == target;
}

bool has_left_its_port(const Flow& flow, const Forwards& old, const Forwards& fresh) {
  const auto takes_it = [&flow](const Forward* it) { return takes(*it, flow.original); };
  const auto now = std::ranges::find_if(fresh, takes_it);
  return now != fresh.end() ? !goes_where_it_should(flow, **now) : std::ranges::any_of(old, takes_it);
}

/// By the address that is redirected.
using RedirectTargets = std::map<std::string, const Strings*>;

RedirectTargets targets_of(const std::vector<Redirect>& redirects) {
  RedirectTargets destinations;
  for (const Redirect& redirect : redirects) {
    for (const std::string& address : redirect.from) destinations.emplace(address, &redirect.to);
  }
  return destinations;
}

/// One more destination for an address leaves its flows where they are.
bool moves_flows(const RedirectTargets& before, const RedirectTargets& after) {
  return !std::ranges::equal(before, after, [](const auto& old, const auto& now) {
    const auto stays = [&now](const std::string& address) { return contains(*now.second, address); };
    return old.first == now.first && std::ranges::all_of(*old.second, stays);
  });
}

/// For a flow from one of this node's instances.
bool is_misdirected(const Flow& flow, const RedirectTargets& destinations) {
  const auto found = destinations.find(flow.original.address.text());
  if (found != destinations.end()) return !contains(*found->second, flow.translated.address.text());
  return (flow.mark & redirected_mark) != 0 && flow.original.address != flow.translated.address;
}

}  // namespace

Result<> move_flows(const Subnet& subnet, const std::optional<FirewallState>& before, const FirewallState& after) {
  const std::vector<Forward> none;
  const Forwards old = udp_forwards_only_in(before ? before->forwards : none, after.forwards);
  const Forwards fresh = udp_forwards_only_in(after.forwards, before ? before->forwards : none);
  const RedirectTargets destinations = targets_of(after.redirects);
  if (before && old.empty() && fresh.empty() && before->resolver_port == after.resolver_port &&
      !moves_flows(targets_of(before->redirects), destinations)) {
    return {};
  }
  std::set<Address> local;
  Netlink node = BERTH_TRY(Netlink::open());
  for (const AssignedAddress& own : BERTH_TRY(node.addresses())) local.insert(own.address);
  const auto is_local = [&local](Address it) { return it.is_loopback() || local.contains(it); };
  const auto is_instance = [&](Address it) {
    const auto has_it = [it](const auto& served) { return served.first.contains(it); };
    return !is_local(it) && (subnet.contains(it) || std::ranges::any_of(after.subnets, has_it));
  };
  return forget_flows([&](const Flow& flow) {
    if (!contains(std::array<int, 3>{IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6}, flow.protocol)) return false;
    if (is_instance(flow.source) && flow.original.port == 53 &&
        contains(std::array{subnet.gateway(), docker_resolver}, flow.original.address))
      return flow.translated.port != after.resolver_port;
    // The same number at another machine's address is no published port.
    if (flow.protocol == IPPROTO_UDP && is_local(flow.original.address)) return has_left_its_port(flow, old, fresh);
    return is_instance(flow.source) && is_misdirected(flow, destinations);
  });
}

}  // namespace berth::network
