// SPDX-License-Identifier: Apache-2.0
#include "core/network/firewall.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

constexpr std::string_view fixed_rules = R"(
table inet berth {
  set neighbours { type devgroup . devgroup; }
  set shut_in { type devgroup; }
  set hairpins { type ipv4_addr . ipv4_addr; }
  set remote_neighbours { type devgroup . ipv4_addr; }
  set host_access { type devgroup; }
  map redirects { type ipv4_addr : verdict; }
  chain visitors {}
  chain refused {}
  chain published {}
  chain to_resolver {}
  chain from_outside {}
  chain spoofing {
    type filter hook prerouting priority raw;
    iifname != $links accept
    meta nfproto != ipv4 drop
    ip saddr 127.0.0.0/8 drop
    fib saddr . iif oif missing drop
    ip daddr $docker_resolver meta l4proto { tcp, udp } th dport 53 accept
    ip daddr 127.0.0.0/8 drop
  }
  chain arriving {
    type nat hook prerouting priority dstnat;
    ip daddr != 127.0.0.0/8 fib daddr type local jump published
    iifname $links ip daddr vmap @redirects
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
    iifgroup @host_access ip daddr $gateway accept
    iifgroup @host_access iifgroup != @shut_in ip daddr != 127.0.0.0/8 accept
    jump refused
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
    oifname $links ct status dnat ct mark & $redirected == 0 accept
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

/// What a state adds to the fixed rules.
struct Additions {
  std::set<std::string> chains;
  std::string rules;
  std::map<std::string, std::set<std::string>> elements;  ///< By set or map.
};

std::string resolver_rules(uint16_t port) {
  if (port == 0) return {};
  const std::string_view either = "meta l4proto { tcp, udp } th dport ";
  return add_rule("to_resolver", either, port, " accept") +
         add_rule("from_outside", "ip daddr $gateway ", either, port, " drop") +
         add_rule("arriving", "iifname $links ip daddr $docker_resolver ", either, "53 dnat ip to $gateway:", port) +
         (port == 53 ? "" : add_rule("published", "ip daddr $gateway ", either, "53 dnat ip to $gateway:", port));
}

/// Jobs, which have no group, cannot be given access, so there is nothing to tell of them.
std::string refusal_rules() {
  std::string rules;
  for (const std::string_view opening : {"tcp flags & (syn | ack) == syn", "meta l4proto udp"}) {
    rules += add_rule("refused", "iifgroup != 0 ", opening, " ip daddr != 127.0.0.0/8 fib daddr type local ",
                      "limit rate 50/second burst 100 packets log group ", refusal_log_group);
  }
  return rules;
}

/// Each rule takes its share of the connections that the ones before it passed over. Only a `forward` changes the port.
void share_out(Additions& table, std::string_view chain, std::string_view match, const Strings& addresses,
               const Forward* forward = nullptr) {
  size_t left = addresses.size();
  for (const std::string& address : addresses) {
    const std::string port = forward != nullptr ? cat(':', forward->target_at(address)) : "";
    table.rules +=
        add_rule(chain, match, left > 1 ? cat(" numgen inc mod ", left, " 0") : "", " dnat ip to ", address, port);
    table.elements["hairpins"].insert(cat(address, " . ", address));
    --left;
  }
}

void add_forward(Additions& table, const Forward& forward) {
  const Port& port = forward.port;
  // A service that publishes port 53 must not take the queries that are for the resolver.
  const std::string match = cat(port.host_ip.empty() ? "" : cat("ip daddr ", port.host_ip, ' '), name_of(port.protocol),
                                " dport ", port.published, port.published == 53 ? " ip daddr != $gateway" : "");
  share_out(table, "published", match, forward.addresses, &forward);
}

// A packet sees the rules of one moment, but may see a map of the next. So an address always maps to a chain of its
// own, and only rules say where it leads.
void add_redirect(Additions& table, const Redirect& redirect, size_t index) {
  if (redirect.to.empty()) return;
  const std::string shared = cat("redirect_", index);
  table.chains.insert(shared);
  table.rules += add_rule(shared, "ct mark set ct mark | $redirected");
  share_out(table, shared, "", redirect.to);
  const std::string sparing = shared + "_but_for_peers";
  if (!redirect.held.empty()) {
    table.chains.insert(sparing);
    table.rules +=
        add_rule(sparing, "ip saddr { ", join(redirect.to), " } accept") + add_rule(sparing, "goto ", shared);
  }
  for (const std::string& address : redirect.from) {
    const std::string own = cat("stale_", address);
    if (!table.chains.insert(own).second) continue;
    table.rules += add_rule(own, "goto ", contains(redirect.held, address) ? sparing : shared);
    table.elements["redirects"].insert(cat(address, " : goto ", own));
  }
}

Additions additions_for(const FirewallState& state) {
  Additions table{.rules = resolver_rules(state.resolver_port) + (state.log_refusals ? refusal_rules() : "")};
  for (const auto& [from, to] : state.neighbours) table.elements["neighbours"].insert(cat(from, " . ", to));
  for (const uint32_t group : state.shut_in) table.elements["shut_in"].insert(cat(group));
  for (const uint32_t group : state.host_access) table.elements["host_access"].insert(cat(group));
  for (const auto& [group, address] : state.remote_neighbours)
    table.elements["remote_neighbours"].insert(cat(group, " . ", address));
  for (const Forward& forward : state.forwards) add_forward(table, forward);
  for (size_t index = 0; index < state.redirects.size(); ++index) add_redirect(table, state.redirects[index], index);
  for (const auto& [from, groups] : state.peer_access) {
    for (const uint32_t group : groups)
      table.rules += add_rule("visitors", "ip saddr ", from, " oifgroup ", group, " accept");
  }
  return table;
}

/// Commands to add or delete the chains that `table` has and `other` lacks.
std::string chain_commands(std::string_view verb, const Additions& table, const Additions& other) {
  std::string script;
  for (const std::string& chain : table.chains) {
    if (!other.chains.contains(chain)) script += cat(verb, " chain inet berth ", chain, '\n');
  }
  return script;
}

/// Likewise for elements.
std::string element_commands(std::string_view verb, const Additions& table, const Additions& other) {
  std::string script;
  for (const auto& [set, elements] : table.elements) {
    const auto others = other.elements.find(set);
    Strings extra;
    for (const std::string& element : elements) {
      if (others == other.elements.end() || !others->second.contains(element)) extra.push_back(element);
    }
    if (!extra.empty()) script += cat(verb, " element inet berth ", set, " { ", join(extra), " }\n");
  }
  return script;
}

/// For a table that has no rules, and otherwise is as `before`.
std::string fill_table(const Subnet& subnet, const Additions& before, const Additions& after) {
  return cat("define links = \"", instance_link_prefix, "*\"\ndefine mesh = \"", mesh_link_prefix,
             "*\"\ndefine subnet = ", subnet.text(), "\ndefine gateway = ", subnet.gateway().text(),
             "\ndefine docker_resolver = ", docker_resolver.text(), "\ndefine judged = ", judged_mark,
             "\ndefine redirected = ", redirected_mark, fixed_rules, element_commands("delete", before, after),
             chain_commands("delete", before, after), chain_commands("add", after, before), after.rules,
             element_commands("add", after, before));
}

}  // namespace

std::string firewall_rules(const Subnet& subnet, const FirewallState& state) {
  // Adding the table first lets the deletion succeed when there is none.
  return "table inet berth\ndelete table inet berth\n" + fill_table(subnet, {}, additions_for(state));
}

std::string firewall_change(const Subnet& subnet, const FirewallState& before, const FirewallState& after) {
  return "flush table inet berth\n" + fill_table(subnet, additions_for(before), additions_for(after));
}

}  // namespace berth::network
