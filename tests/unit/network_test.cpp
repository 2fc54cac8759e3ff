// SPDX-License-Identifier: Apache-2.0
#include "core/dns/names.hpp"
#include "core/model/protocol/relay.hpp"
#include "core/network/filter_chains.hpp"
#include "core/network/firewall_rules.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

Address random_address(Dice& dice, bool ipv6) {
  std::string bytes(ipv6 ? 16 : 4, '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice.below(3) == 0 ? 0 : dice.below(256));
  return Address::of_bytes(bytes);
}

TEST(Addresses, ReadBackAsTheyAreWrittenAndLieInTheirOwnSubnets) {
  Dice dice;
  for (int round = 0; round < 5000; ++round) {
    const Address address = random_address(dice, dice.below(2) == 0);
    ASSERT_EQ(ok(Address::parse(address.text())), address);
    const Endpoint endpoint{address, static_cast<uint16_t>(1 + dice.below(65'535))};
    ASSERT_EQ(ok(Endpoint::parse(endpoint.text())), endpoint);
    const auto prefix = static_cast<int>(dice.below(address.bits() + 1));
    const Subnet subnet = ok(Subnet::parse(cat(address.masked(prefix).text(), '/', prefix)));
    ASSERT_TRUE(subnet.contains(address) && subnet.contains(subnet.last()));
    ASSERT_FALSE(subnet.contains(random_address(dice, !address.ipv6)));
    if (prefix == 0) continue;
    std::string bytes = address.bytes();
    bytes[(prefix - 1) / 8] = static_cast<char>(bytes[(prefix - 1) / 8] ^ 0x80 >> (prefix - 1) % 8);
    ASSERT_FALSE(subnet.contains(Address::of_bytes(bytes)));
  }
}

TEST(Addresses, AnIpv6EndpointNeedsBracketsOnlyForItsPort) {
  for (const char* text : {"::1", "[::1]", "[::1]:53"}) EXPECT_EQ(ok(Endpoint::parse(text, 53)).text(), "[::1]:53");
  EXPECT_EQ(ok(Endpoint::parse("fe80::1%lo", 53)).link, 1U);
  for (const char* text : {"[::1]53", "[::1]:", "[127.0.0.1]:53", "[::1", "127.0.0.1%lo", "fe80::1%absent"})
    EXPECT_FALSE(Endpoint::parse(text, 53)) << text;
}

TEST(Relay, NoClientButTheNodeItselfLooksLikeTheNode) {
  Dice dice;
  std::set<Address> of_one_site;
  for (int round = 0; round < 5000; ++round) {
    Address client = random_address(dice, true);
    ASSERT_EQ(relay::sources.contains(relay::source_for(client)), !client.is_loopback());
    ASSERT_TRUE(relay::entrances.contains(relay::entrance_for(client.text())));
    client.upper = {0x20010DB8, 0, client.upper[2]};
    of_one_site.insert(relay::source_for(client));
  }
  EXPECT_EQ(of_one_site.size(), 16U);
}

TEST(ServicePorts, RangesClashExactlyWhenTwoOfTheirPortsDo) {
  Dice dice;
  const Strings hosts{"", "::", "::1", "127.0.0.1", "127.0.0.2"};
  const auto random_port = [&] {
    const std::string& host = hosts[dice.below(hosts.size())];
    return ServicePort{1,
                       static_cast<uint16_t>(1 + dice.below(12)),
                       0,
                       host,
                       Protocol::tcp,
                       static_cast<uint16_t>(dice.below(5)),
                       host.empty() && dice.below(2) == 0};
  };
  const auto sockets_of = [](const ServicePort& range) {
    Strings all;
    for (const ServicePort& port : one_by_one({range})) {
      for (const std::string host : {"127.0.0.1", "127.0.0.2", "::1", "::2"}) {
        const bool ipv6 = contains(host, ':');
        if (port.host_ip == host || (port.host_ip == "::" && ipv6) ||
            (port.host_ip.empty() && !(ipv6 && port.ipv4_only)))
          all.push_back(cat(host, ' ', port.published));
      }
    }
    return all;
  };
  for (int round = 0; round < 5000; ++round) {
    const ServicePort a = random_port();
    const ServicePort b = random_port();
    ASSERT_EQ(clashes(a, {b}),
              std::ranges::any_of(sockets_of(a), [&](const auto& it) { return contains(sockets_of(b), it); }));
  }
}

TEST(NameTable, ADifferenceRebuildsTheWholeAndHoldsLittleMoreThanWhatChanged) {
  Dice dice;
  dns::NameTable sent;
  dns::NameTable received;
  for (int round = 0; round < 2000; ++round) {
    dns::NameTable next = sent;
    const auto place = next.entries.begin() + static_cast<ptrdiff_t>(dice.below(next.entries.size() + 1));
    if (place != next.entries.end() && dice.below(2) == 0) {
      next.entries.erase(place);
    } else {
      next.entries.insert(place, {"shop", cat(dice.below(3))});
    }
    next.clients.assign(dice.below(3), {"shop", cat(dice.below(2))});
    const dns::NameTable message = next.since(sent);
    ASSERT_LE(message.entries.size(), 1U);
    received.update(ok(from_json<dns::NameTable>(to_json(message))));
    ASSERT_EQ(received, sent = next);
  }
}

/// Each service is on a network of its own and a common one, and has a port.
network::FirewallState state_of(int services) {
  network::FirewallState state;
  for (uint32_t number = 1; std::cmp_less_equal(number, services); ++number) {
    state.groups[number] = {number, {"shop/default", cat("shop/own", number)}};
    state.forwards.push_back(
        {cat(number), {{80, static_cast<uint16_t>(number)}}, {Address{0x0A000000 + number}.text()}});
  }
  return state;
}

TEST(FirewallRules, GrowInStepWithTheNetworksAndAChangeDoesNot) {
  const auto script = [](const network::FirewallState& before, const network::FirewallState& after) {
    return network::commands_between(network::rules_for(before), network::rules_for(after));
  };
  EXPECT_LT(script({}, state_of(1000)).size(), 11 * script({}, state_of(100)).size());
  const auto stop_one = [&script](int services) {
    network::FirewallState after = state_of(services);
    after.forwards.front().addresses.clear();
    return script(state_of(services), after);
  };
  EXPECT_EQ(stop_one(1000), stop_one(2));
  EXPECT_EQ(script(state_of(100), state_of(100)), "");
}

constexpr std::string_view ufw_listing = R"(table ip filter { # handle 1
	chain INPUT { # handle 1
		type filter hook input priority filter; policy drop;
		counter packets 0 bytes 0 jump ufw-before-input # handle 7
		counter packets 0 bytes 0 jump ufw-after-input # handle 8
	}

	chain ufw-user-input { # handle 2
		tcp dport 22 counter packets 0 bytes 0 jump ufw-user-limit-accept # handle 9
		meta l4proto tcp tcp dport { 80, 443 } counter packets 0 bytes 0 accept # handle 10
		udp dport 6000-6007 counter packets 0 bytes 0 accept # handle 11
		tcp dport 8080 counter packets 0 bytes 0 drop # handle 12
	}

	chain ufw-user-forward { # handle 3
		tcp dport 9090 counter packets 0 bytes 0 accept # handle 13
	}
}
)";

TEST(HostFirewall, AdviceIsOnlyForPortsThatNoRuleAllows) {
  const InputPolicies policies = network::input_policies_of(network::parse_nftables(ufw_listing));
  const ServicePorts ports{{1, 22},   {1, 443},  {1, 6000, 0, "", Protocol::udp, 8}, {1, 7000, 0, "127.0.0.1"},
                           {1, 8080}, {1, 9090}, {1, 6000, 0, "", Protocol::udp, 9}};
  Strings commands;
  for (const std::string& line : advice_on(ports, policies)) commands.push_back(line.substr(line.find("ufw")));
  EXPECT_EQ(commands, (Strings{"ufw allow 8080/tcp", "ufw allow 9090/tcp", "ufw allow 6000:6008/udp"}));
}

TEST(HostFirewall, ARuleThatLogsAndRefusesEverythingIsADefaultToo) {
  for (const char* rule :
       {R"(log prefix "a drop" drop)", "counter packets 1 bytes 2 log level info reject with icmpx admin-prohibited",
        R"(counter packets 0 bytes 0 xt target "REJECT")", R"(-m comment --comment "the rest" -j DROP)"})
    EXPECT_TRUE(
        (network::FilterChain{.hook = network::FilterChain::Hook::input, .rules = {{rule}}}.refuses_by_default()))
        << rule;
  for (const char* rule :
       {R"(log prefix "drop")", "limit rate over 5/second drop", R"(iifname "lan" drop)", "ct state invalid drop"})
    EXPECT_FALSE(
        (network::FilterChain{.hook = network::FilterChain::Hook::input, .rules = {{rule}}}.refuses_by_default()))
        << rule;
}

TEST(HostFirewall, AnExceptionGoesJustBeforeAChainsDefaultAndOnlyOnce) {
  const auto ufw = network::commands_to_make_way(network::parse_nftables(ufw_listing));
  ASSERT_EQ(ufw.size(), 1U);
  EXPECT_TRUE(ufw[0][1].starts_with("insert rule ip filter INPUT position 8 "));
  const auto commands_for = [](const std::string& rules) {
    return network::commands_to_make_way(network::parse_iptables("iptables-legacy", "-P INPUT ACCEPT\n" + rules));
  };
  EXPECT_TRUE(commands_for("-A INPUT -s 192.0.2.9/32 -j DROP\n").empty());
  EXPECT_EQ(
      commands_for("-A INPUT -i lo -j ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited\n").at(0).at(4),
      "2");
  EXPECT_TRUE(commands_for("-A INPUT -i bth+ -m mark --mark 0x1000/0x1000 -j ACCEPT\n-A INPUT -j DROP\n").empty());
}

}  // namespace
}  // namespace berth
