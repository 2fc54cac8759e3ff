#include "core/network/firewall.hpp"
#include "support/text.hpp"

namespace berth {
namespace {

// Adding the table first lets the deletion succeed when there is none.
constexpr std::string_view fixed_rules = R"(
table inet berth
delete table inet berth
table inet berth {
  set neighbours { type devgroup . devgroup; }
  set shut_in { type devgroup; }
  set hairpins { type ipv4_addr . ipv4_addr; }
  set remote_neighbours { type devgroup . ipv4_addr; }
  chain visitors {}
  chain published {}
  chain to_resolver {}
  chain from_outside {}
  chain spoofing {
    type filter hook prerouting priority raw;
    iifname != $links accept
    meta nfproto != ipv4 drop
    ip daddr 127.0.0.0/8 drop
    ip saddr 127.0.0.0/8 drop
    fib saddr . iif oif missing drop
  }
  chain arriving {
    type nat hook prerouting priority dstnat;
    ip daddr != 127.0.0.0/8 fib daddr type local jump published
  }
  chain from_node {
    type nat hook output priority -100;
    meta nfproto ipv4 fib daddr type local jump published
  }
  chain to_node {
    type filter hook input priority filter - 1;
    ct state established,related accept
    iif lo accept
    iifname $mesh drop
    iifname != $links goto from_outside
    ip daddr $gateway icmp type echo-request accept
    ip daddr $gateway jump to_resolver
    reject with icmpx admin-prohibited
  }
  chain over_mesh {
    iifname != $links oifname != $links drop
    meta mark set meta mark | $judged
    tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu
    ct state established,related accept
    iifname $mesh jump visitors
    iifname $mesh drop
    iifgroup . ip daddr @remote_neighbours accept
    reject with icmpx admin-prohibited
  }
  chain through_node {
    type filter hook forward priority filter - 1;
    iifname $mesh goto over_mesh
    oifname $mesh goto over_mesh
    iifname != $links oifname != $links accept
    oifname != "docker*" oifname != "br-*" meta mark set meta mark | $judged
    ct state established,related accept
    ct state invalid drop
    iifname $links oifname $links iifgroup . oifgroup @neighbours accept
    iifname $links iifgroup @shut_in reject with icmpx admin-prohibited
    oifname $links ct status dnat accept
    oifname $links reject with icmpx admin-prohibited
    ip daddr 169.254.0.0/16 reject with icmpx admin-prohibited
  }
  chain leaving {
    type nat hook postrouting priority srcnat;
    oifname $links ip saddr 127.0.0.0/8 snat ip to $gateway
    ip saddr . ip daddr @hairpins snat ip to $gateway
    ip saddr $subnet ip daddr != $subnet oifname != lo oifname != $mesh masquerade
  }
}
)";

std::string add_rule(std::string_view chain, const auto&... parts) {
  return cat("add rule inet berth ", chain, ' ', parts..., '\n');
}

std::string add_elements(std::string_view set, const Strings& elements) {
  return elements.empty() ? "" : cat("add element inet berth ", set, " { ", join(elements), " }\n");
}

std::string resolver_rules(uint16_t port) {
  if (port == 0) return {};
  const std::string_view either = "ip daddr $gateway meta l4proto { tcp, udp } th dport ";
  return add_rule("to_resolver", either, port, " accept") + add_rule("from_outside", either, port, " drop") +
         (port == 53 ? "" : add_rule("published", either, "53 dnat ip to $gateway:", port));
}

/// Each rule takes its share of the connections that the ones before it passed over.
std::string forward_rules(const Forward& forward) {
  const Port& port = forward.port;
  const std::string match = cat(port.host_ip.empty() ? "" : cat("ip daddr ", port.host_ip, ' '), name_of(port.protocol),
                                " dport ", port.published);
  // A service that publishes port 53 must not take the queries that are for the resolver.
  const std::string_view spare = port.published == 53 ? " ip daddr != $gateway" : "";
  std::string rules;
  size_t left = forward.addresses.size();
  for (const std::string& address : forward.addresses) {
    rules += add_rule("published", match, spare, left > 1 ? cat(" numgen inc mod ", left, " 0") : "", " dnat ip to ",
                      address, ':', port.target);
    --left;
  }
  return rules;
}

}  // namespace

std::string firewall_rules(const Subnet& subnet, const FirewallState& state) {
  std::string script =
      cat("define links = \"", instance_link_prefix, "*\"\ndefine mesh = \"", mesh_link_prefix,
          "*\"\ndefine subnet = ", subnet.text(), "\ndefine judged = ", judged_mark,
          "\ndefine gateway = ", subnet.gateway().text(), fixed_rules, resolver_rules(state.resolver_port));
  Strings neighbours;
  Strings shut_in;
  std::set<std::string> hairpins;
  for (const auto& [from, to] : state.neighbours) neighbours.push_back(cat(from, " . ", to));
  for (const uint32_t group : state.shut_in) shut_in.push_back(cat(group));
  for (const Forward& forward : state.forwards) {
    script += forward_rules(forward);
    for (const std::string& address : forward.addresses) hairpins.insert(cat(address, " . ", address));
  }
  Strings remote;
  for (const auto& [group, address] : state.remote_neighbours) remote.push_back(cat(group, " . ", address));
  for (const auto& [from, groups] : state.visitors) {
    for (const uint32_t group : groups)
      script += add_rule("visitors", "ip saddr ", from, " oifgroup ", group, " accept");
  }
  return cat(script, add_elements("neighbours", neighbours), add_elements("remote_neighbours", remote),
             add_elements("shut_in", shut_in), add_elements("hairpins", {hairpins.begin(), hairpins.end()}));
}

}  // namespace berth
