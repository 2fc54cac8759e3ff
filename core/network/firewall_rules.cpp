// SPDX-License-Identifier: Apache-2.0
#include "core/network/firewall_rules.hpp"

#include "core/model/protocol/relay.hpp"
#include "core/network/engine_bridges.hpp"
#include "core/network/translation_rules.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

/// They refer to sets and chains that every Ruleset has.
constexpr std::string_view fixed_rules = R"(
table inet berth {
  chain spoofing {
    type filter hook prerouting priority raw;
    iifname != $links accept
    ip saddr 127.0.0.0/8 drop
    fib saddr . iif oif missing drop
    ip daddr $docker_resolver meta l4proto { tcp, udp } th dport 53 accept
    ip daddr 127.0.0.0/8 drop
  }
  chain arriving {
    type nat hook prerouting priority dstnat;
    jump resolver_address
    ip daddr 127.0.0.0/8 accept
    fib daddr type local jump published
    iifname $links ip daddr vmap @redirects
    iifname $links ip6 daddr vmap @redirects6
  }
  chain from_node {
    type nat hook output priority -100;
    ip daddr $gateway jump resolver_address
    fib daddr type local jump published
  }
  chain to_node {
    type filter hook input priority filter - 1;
    iifname $links meta mark set meta mark | $cleared
    ct state established,related accept
    iif lo accept
    iifname $mesh drop
    iifname != $links goto from_outside
    ip daddr $gateway jump to_resolver
    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept
    ip daddr $gateway jump to_gateway
    jump to_other_gateways
    ip daddr 127.0.0.0/8 drop
    iifgroup @host_access iifgroup != @shut_in accept
    jump refused
    reject with icmpx admin-prohibited
  }
  chain over_mesh {
    iifname != $links oifname != $links drop
    meta mark set meta mark | $judged | $cleared
    ct state established,related accept
    iifname $mesh jump visitors
    iifname $mesh drop
    iifgroup vmap @groups
    reject with icmpx admin-prohibited
  }
  chain through_node {
    type filter hook forward priority filter - 1;
    iifname != $links oifname != $links iifname != $mesh oifname != $mesh goto foreign
    tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu
    iifname $mesh goto over_mesh
    oifname $mesh goto over_mesh
    oifname $links jump vouch
    oifname != $links jump to_other_link
    ct state established,related accept
    ct state invalid drop
    iifname $links oifname $links jump between_links
    iifname $links iifgroup @shut_in reject with icmpx admin-prohibited
    oifname $links ct status dnat ct mark & $redirected == 0 accept
    oifname $links reject with icmpx admin-prohibited
    # Where clouds serve credentials.
    ip daddr 169.254.0.0/16 reject with icmpx admin-prohibited
    ip6 daddr { fd00:ec2::/32, fd20:ce::254 } reject with icmpx admin-prohibited
  }
  chain unmark {
    type filter hook forward priority 30000;
    iifname $links meta mark set meta mark & $unmarked accept
    oifname $links meta mark set meta mark & $unmarked
  }
  chain leaving {
    type nat hook postrouting priority srcnat;
    oifname $links ip saddr $relay_sources snat ip to ip saddr & $relay_hosts | $relay_stand_ins
    oifname $links ip saddr 127.0.0.0/8 goto as_gateway
    ip saddr . ip daddr @hairpins goto as_gateway
    ip6 saddr . ip6 daddr @hairpins6 goto as_gateway
    oifname $links accept
    oifname $mesh accept
    iifname $links masquerade
    ip saddr $gateway oifname != lo masquerade
  }
}
)";

constexpr std::string_view tcp_or_udp = "meta l4proto { tcp, udp } th dport ";

std::string definitions(const Subnet& subnet) {
  const StringMap values{{"links", cat('"', instance_link_prefix, "*\"")},
                         {"mesh", cat('"', mesh_link_prefix, "*\"")},
                         {"gateway", subnet.gateway().text()},
                         {"docker_resolver", docker_resolver.text()},
                         {"judged", std::string(judged_mark)},
                         {"cleared", std::string(cleared_mark)},
                         {"unmarked", "0xffffcfff"},
                         {"redirected", cat(redirected_mark)},
                         {"screened", cat(screened_mark)},
                         {"relay_entrances", relay::entrances.text()},
                         {"relay_sources", relay::sources.text()},
                         {"relay_hosts", Address{static_cast<uint32_t>(relay::sources.size() - 1)}.text()},
                         {"relay_stand_ins", relay::stand_ins.base.text()}};
  std::string text;
  for (const auto& [name, value] : values) text += cat("define ", name, " = ", value, '\n');
  return text;
}

void add_resolver_rules(Ruleset& rules, uint16_t port) {
  if (port == 0) return;
  rules.add_rule("to_resolver", tcp_or_udp, port, " accept");
  rules.add_rule("from_outside", "ip daddr $gateway ", tcp_or_udp, port, " drop");
  const std::string redirect = cat(tcp_or_udp, "53 dnat ip to $gateway:", port);
  rules.add_rule("resolver_address", "iifname $links ip daddr $docker_resolver ", redirect);
  if (port != 53) rules.add_rule("resolver_address", "ip daddr $gateway ", redirect);
}

/// Jobs, which have no group, cannot be given access, so there is nothing to tell of them.
void add_refusal_rules(Ruleset& rules) {
  for (const std::string_view opening : {"tcp flags & (syn | ack) == syn", "meta l4proto udp"}) {
    rules.add_rule("refused", "iifgroup != 0 ", opening, " fib daddr type local ",
                   "limit rate 50/second burst 100 packets log group ", refusal_log_group);
  }
}

/// A group has a rule for each of its networks, and a network a set of its groups, so all grows in step with the
/// memberships. What a network with one group would say, the set `selves` does.
class IsolationRules {
 public:
  IsolationRules(Ruleset& rules, const FirewallState& state) : rules_(rules), state_(state) {
    for (const auto& [id, group] : state.groups)
      for (const std::string& network : group.networks) members_[network].push_back(id);
  }

  void add() {
    rules_.sets["selves"] = {"devgroup . devgroup", {cat(doctor_group, " . ", doctor_group)}};
    for (const auto& [id, group] : state_.groups) add_group(group);
    for (const auto& [subnet, served] : state_.subnets) {
      if (served.network.empty()) continue;
      // A neighbour on one network does not reach the address that a container has on another.
      rules_.add_rule("between_links", subnet.base.ipv6 ? "ip6" : "ip", " daddr ", subnet.text(), " iifgroup != @",
                      set_of(served.network), " return");
    }
    rules_.add_rule("between_links", "iifgroup . oifgroup @selves accept");
    rules_.add_rule("between_links", "iifgroup vmap @groups");
    for (const auto& [from, networks] : state_.peer_networks) {
      for (const std::string& network : networks)
        rules_.add_rule("visitors", "ip saddr ", from, " oifgroup @", set_of(network), " accept");
    }
  }

 private:
  const std::string& set_of(const std::string& network) {
    std::string& name = names_[network];
    if (!name.empty()) return name;
    name = name_for("network", network);
    Ruleset::Set& set = rules_.sets[name] = {"devgroup"};
    for (const uint32_t group : members_[network]) set.elements.insert(cat(group));
    return name;
  }

  std::string remote_set_of(const std::string& network) {
    std::string name = set_of(network) + "_remote";
    const Strings& addresses = state_.remote_members.at(network);
    if (!rules_.sets.contains(name)) rules_.sets[name] = {"ipv4_addr", {addresses.begin(), addresses.end()}};
    return name;
  }

  void add_group(const LinkGroup& group) {
    const std::string id = cat(group.id);
    rules_.sets["selves"].elements.insert(cat(id, " . ", id));
    if (group.shut_in) rules_.sets["shut_in"].elements.insert(id);
    if (group.host_access) rules_.sets["host_access"].elements.insert(id);
    std::string allowed;
    for (const std::string& network : group.networks) {
      if (members_[network].size() > 1) allowed += cat("oifname $links oifgroup @", set_of(network), " accept\n");
      if (state_.remote_members.contains(network))
        allowed += cat("oifname $mesh ip daddr @", remote_set_of(network), " accept\n");
    }
    if (allowed.empty()) return;
    rules_.chains["group_" + id] = std::move(allowed);
    rules_.sets["groups"].elements.insert(cat(id, " : jump group_", id));
  }

  Ruleset& rules_;
  const FirewallState& state_;
  std::map<std::string, std::vector<uint32_t>> members_;
  StringMap names_;
};

void add_gateway_rules(Ruleset& rules, const FirewallState& state) {
  rules.add_rule("to_gateway", "icmp type echo-request accept");
  rules.add_rule("to_gateway", "icmpv6 type echo-request accept");
  rules.add_rule("to_gateway", "iifgroup @host_access accept");
  for (const auto& [subnet, served] : state.subnets) {
    const std::string_view family = subnet.base.ipv6 ? "ip6" : "ip";
    rules.add_rule("to_other_gateways", family, " daddr ", served.gateway.text(), " jump to_gateway");
    rules.add_rule("as_gateway", family, " daddr ", subnet.text(), " snat ", family, " to ", served.gateway.text());
  }
  rules.add_rule("as_gateway", "snat ip to $gateway");
}

/// berth vouches for all that leaves the node, but for what is bound for another engine's bridge.
void add_way_out_rules(Ruleset& rules, const std::set<int>& uplinks) {
  rules.add_rule("vouch", "meta mark set meta mark | $judged jump clear");
  for (const int link : uplinks) rules.add_rule("to_other_link", "meta oif ", link, " goto vouch");
  for (const char* pattern : engine_bridge_patterns)
    rules.add_rule("to_other_link", R"(meta oifkind "bridge" oifname ")", pattern, R"(" return)");
  rules.add_rule("to_other_link", "goto vouch");
}

void add_guard_rules(Ruleset& rules, std::string_view family, const ForwardingGuard& guard) {
  const std::string only = cat("meta nfproto ", family, ' ');
  for (const int link : guard.forwarding_links) rules.add_rule("foreign", only, "meta iif ", link, " accept");
  for (const int link : guard.links) rules.sets["same_link"].elements.insert(cat(link, " . ", link));
  rules.add_rule("foreign", only, R"(meta iifkind "bridge" meta iif . meta oif @same_link accept)");
  rules.add_rule("foreign", only, "drop");
}

}  // namespace

Ruleset rules_for(const FirewallState& state) {
  Ruleset rules{.sets = {{"groups", {"devgroup : verdict"}},
                         {"shut_in", {"devgroup"}},
                         {"host_access", {"devgroup"}},
                         {"same_link", {"iface_index . iface_index"}}}};
  for (const char* chain :
       {"foreign", "from_outside", "refused", "resolver_address", "to_other_gateways", "to_resolver", "visitors"})
    rules.chains[chain];
  add_resolver_rules(rules, state.resolver_port);
  if (state.log_refusals) add_refusal_rules(rules);
  IsolationRules(rules, state).add();
  add_gateway_rules(rules, state);
  add_translation_rules(rules, state);
  add_way_out_rules(rules, state.uplinks);
  // A port that is not guarded is as open as the administrator's own rules for forwarding leave it.
  if (state.host_filters_input)
    rules.add_rule("clear", "ct state new iifname != $links ct mark & $screened == 0 return");
  rules.add_rule("clear", "meta mark set meta mark | $cleared");
  if (state.guard) add_guard_rules(rules, "ipv4", *state.guard);
  if (state.guard6) add_guard_rules(rules, "ipv6", *state.guard6);
  return rules;
}

std::string removal_script() {
  std::string script;
  // Adding a table first lets the deletion succeed when there is none.
  for (const char* family : {"inet", "ip", "ip6"})
    script += cat("table ", family, " berth\ndelete table ", family, " berth\n");
  return script;
}

std::string replacement_script(const Subnet& subnet, const Ruleset& rules) {
  return cat(definitions(subnet), removal_script(), "table inet berth\n", commands_between({}, rules), fixed_rules);
}

std::string change_script(const Subnet& subnet, const Ruleset& before, const Ruleset& after) {
  const std::string commands = commands_between(before, after);
  return commands.empty() ? "" : definitions(subnet) + commands;
}

}  // namespace berth::network
