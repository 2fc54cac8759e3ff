// SPDX-License-Identifier: Apache-2.0
#include "core/network/translation_rules.hpp"

#include "core/model/protocol/relay.hpp"
#include "support/text.hpp"

namespace berth::network {
namespace {

bool is_ipv6(const std::string& address) { return contains(address, ':'); }

/// What follows the address in a `dnat`.
std::string target_of(const Forward& forward, const std::string& address) {
  const ServicePort& first = forward.ports.front();
  const auto stays = [&](const ServicePort& it) { return it.published == forward.target_at(address, it); };
  if (std::ranges::all_of(forward.ports, stays)) return "";
  if (forward.ports.size() == 1 && first.size() == 1) return cat(':', forward.target_at(address, first));
  Strings pairs;
  for (const ServicePort& port : forward.ports) {
    for (int offset = 0; offset < port.size(); ++offset)
      pairs.push_back(cat(port.published + offset, " : ", forward.target_at(address, port) + offset));
  }
  return cat(" : ", name_of(first.protocol), " dport map { ", join(pairs), " }");
}

/// Each rule takes its share of the connections that the ones before it passed over.
void share_out(Ruleset& rules, const std::string& chain, std::string_view match, const Strings& addresses,
               const Forward* forward = nullptr) {
  size_t left = addresses.size();
  for (const std::string& address : addresses) {
    const bool ipv6 = is_ipv6(address);
    rules.add_rule(chain, match, left > 1 ? cat(" numgen inc mod ", left, " 0") : "",
                   ipv6 ? cat(" dnat ip6 to [", address, ']') : " dnat ip to " + address,
                   forward != nullptr ? target_of(*forward, address) : "");
    rules.sets[ipv6 ? "hairpins6" : "hairpins"].elements.insert(cat(address, " . ", address));
    --left;
  }
}

/// The destinations at which it is published.
Strings destinations_of(const ServicePort& port) {
  if (port.has_ipv4() && port.has_ipv6()) return {""};
  if (port.has_ipv4())
    return {port.is_on_every_address() ? "ip daddr != $relay_entrances" : "ip daddr " + port.host_ip};
  return {port.is_on_every_address() ? "meta nfproto ipv6" : "ip6 daddr " + port.host_ip,
          "ip daddr " + relay::entrance_for(port.host_ip).text()};
}

// The chain `published` changes only with the ports, and a forward's own chain only with its replicas.
void add_forward(Ruleset& rules, const Forward& forward, bool screened) {
  const std::string chain = name_for("ports", forward.name);
  const std::string_view protocol = name_of(forward.ports.front().protocol);
  Strings numbers;
  for (const ServicePort& port : forward.ports) numbers.push_back(port.numbers_from(port.published));
  for (const std::string& destination : destinations_of(forward.ports.front()))
    rules.add_rule("published", destination, ' ', protocol, " dport { ", join(numbers), " } jump ", chain);

  // Only the relay can take what comes from or goes to an address that is not valid beyond its link.
  const std::string ipv6 = "ip6 daddr != ::1 ip6 daddr != fe80::/10 ip6 saddr != fe80::/10 ";
  const bool refuses = forward.addresses.empty() && protocol == "tcp";
  rules.chains[chain];
  if (screened) rules.add_rule(chain, "meta nfproto ipv4 jump screen");
  if (screened && !forward.addresses6.empty()) rules.add_rule(chain, ipv6, "jump screen");
  share_out(rules, chain, cat("meta nfproto ipv4 meta l4proto ", protocol), forward.addresses, &forward);
  share_out(rules, chain, cat(ipv6, "meta l4proto ", protocol), forward.addresses6, &forward);
  if (refuses) rules.add_rule(chain, "meta l4proto tcp reject with tcp reset");  // Or the relay would accept it.
}

/// Once the machine's input filters have let a packet pass, a copy of it arrives again, by loopback, to be translated.
/// The copy is not tracked until it is given a zone, which must come before fragments are joined.
std::string readmission(std::string_view loopback) {
  return cat(R"(
  chain readmit {
    type filter hook input priority 30000;
    iif != lo ct state new ct mark & $screened != 0 meta mark set meta mark | $cleared dup to )",
             loopback, R"( device lo drop
  }
  chain track_again {
    type filter hook prerouting priority -450;
    iif lo ct state untracked meta mark & $cleared != 0 ct zone set 0
  }
)");
}

// A packet sees the rules of one moment, but may see a map of the next. So an address always maps to a chain of its
// own, and only rules say where it leads.
void add_redirect(Ruleset& rules, const Redirect& redirect) {
  if (redirect.to.empty() || redirect.from.empty()) return;
  const bool ipv6 = is_ipv6(redirect.to.front());
  const auto tag_of = [ipv6](const std::string& address) { return ipv6 ? join(split(address, ':'), "_") : address; };
  const std::string shared = "redirect_" + tag_of(redirect.from.front());
  if (rules.chains.contains(shared)) return;
  rules.add_rule(shared, "ct mark set ct mark | $redirected");
  share_out(rules, shared, "", redirect.to);
  const std::string sparing = shared + "_but_for_peers";
  if (!redirect.held.empty()) {
    rules.add_rule(sparing, ipv6 ? "ip6" : "ip", " saddr { ", join(redirect.to), " } accept");
    rules.add_rule(sparing, "goto ", shared);
  }
  for (const std::string& address : redirect.from) {
    const std::string own = "stale_" + tag_of(address);
    if (rules.chains.contains(own)) continue;
    rules.add_rule(own, "goto ", contains(redirect.held, address) ? sparing : shared);
    rules.sets[ipv6 ? "redirects6" : "redirects"].elements.insert(cat(address, " : goto ", own));
  }
}

}  // namespace

void add_translation_rules(Ruleset& rules, const FirewallState& state) {
  rules.sets.insert({{"hairpins", {"ipv4_addr . ipv4_addr"}},
                     {"hairpins6", {"ipv6_addr . ipv6_addr"}},
                     {"redirects", {"ipv4_addr : verdict"}},
                     {"redirects6", {"ipv6_addr : verdict"}}});
  // The node's own connections have no link that they came by.
  rules.add_rule("screen", "meta iif 0 return");
  rules.add_rule("screen", "iifname $links return");
  rules.add_rule("screen", "ct mark set ct mark | $screened");
  rules.add_rule("screen", "iif != lo accept");
  // A service that publishes port 53 must not take the queries that are for our resolver, or systemd's.
  rules.add_rule("published",
                 "ip daddr { $gateway, 127.0.0.53, 127.0.0.54 } meta l4proto { tcp, udp } th dport 53 return");
  for (const Forward& forward : state.forwards) {
    const bool screened = forward.guarded && state.host_filters_input;
    add_forward(rules, forward, screened);
    if (screened) rules.other_tables["ip berth"] = readmission("127.0.0.1");
    if (screened && !forward.addresses6.empty()) rules.other_tables["ip6 berth"] = readmission("::1");
  }
  for (const Redirect& redirect : state.redirects) add_redirect(rules, redirect);
}

}  // namespace berth::network
