// SPDX-License-Identifier: Apache-2.0
#include "core/dns/mesh_view.hpp"
#include "core/dns/message.hpp"
#include "core/network/name_files.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

using namespace std::string_literals;

std::string query(const std::string& name, char type = 1) {
  std::string packet = "\x12\x34\x01\0\0\x01\0\0\0\0\0\0"s;
  for (const std::string& label : split(name, '.')) packet += cat(static_cast<char>(label.size()), label);
  return cat(packet, "\0\0"s, type, "\0\x01"s);
}

dns::Names two_projects() {
  return dns::Names({"10.0.0.0/24",
                     {"192.0.2.1"},
                     {{"a", "db", "a/default", {"db"}, {"10.0.0.2"}}, {"b", "web", "b/default", {"web"}, {}}},
                     {{"b", "web", {"b/default"}, {"10.0.0.3"}}}});
}

TEST(Dns, AServiceWithNoHealthyReplicaStillResolvesForItself) {
  const Address self = ok(Address::parse("10.0.0.3"));
  EXPECT_EQ(two_projects().decide(self, "web").addresses, std::vector{self});
}

TEST(Dns, NoPacketGetsAnotherProjectsAddressOrSendsAnInternalNameUpstream) {
  const dns::Names names = two_projects();
  const Strings asked{"db", "DB.a.berth.internal", "db.b.berth.internal", "web", "example.test"};
  Dice dice;
  int forwarded = 0;
  for (int round = 0; round < 30'000; ++round) {
    const std::string name = dice.pick(asked);
    std::string packet = query(name);
    const size_t damage = dice.below(3);
    for (size_t i = 0; i < damage; ++i) packet[dice.below(packet.size())] = static_cast<char>(dice.below(256));
    if (damage == 2) packet.resize(dice.below(packet.size() + 20));
    const bool is_web = dice.below(2) == 0;
    const dns::Handling handling =
        dns::handle_query(names, {is_web ? 0x0A000003U : 0x0A000004U}, packet, dns::Transport::udp, 0);
    const bool is_ours = name.ends_with(dns::internal_domain) || (name == "web" && is_web);
    ASSERT_LE(handling.reply.size(), 512);
    ASSERT_FALSE(handling.reply.ends_with("\x0A\0\0\x02"s));
    ASSERT_TRUE(damage > 0 || handling.upstreams.empty() == is_ours);
    forwarded += handling.upstreams.empty() ? 0 : 1;
  }
  EXPECT_GT(forwarded, 1000);
}

constexpr Address dns_client{0x0A000002};

/// The client is on the network "front" only.
dns::NameTable shop_names() {
  const std::vector<dns::NamedContainer> webs{{"10.0.0.3", {"shop-web-1", "Mail.Example.test", "web"}},
                                              {"10.0.0.4", {"shop-web-2"}}};
  return {"10.0.0.0/24",
          {"192.0.2.1"},
          {{"shop", "web", "shop/front", {"web"}, {"10.0.0.4"}, {}, webs, "shop_front"},
           {"shop", "web", "shop/back", {"web"}, {"10.0.0.4"}, {}, webs, "shop_back"},
           {"shop", "db", "shop/back", {"db"}, {"10.0.0.5"}, {}, {{"10.0.0.5", {"shop-db-1"}}}, "shop_back"},
           {"shop", "down", "shop/front", {"down"}, {}}},
          {{"shop", "client", {"shop/front"}, {dns_client.text()}}}};
}

std::string told(const dns::NameTable& table, const std::string& name) {
  const dns::Verdict verdict = dns::Names(table).decide(dns_client, name);
  if (verdict.kind != dns::Verdict::Kind::found) return verdict.kind == dns::Verdict::Kind::forward ? "upstream" : "no";
  Strings addresses;
  for (const Address address : verdict.addresses) addresses.push_back(address.text());
  return join(addresses) + verdict.container_name;
}

TEST(Dns, RunningReplicasAreGivenOnlyWhileNoNodeHasAHealthyOne) {
  dns::NameTable table = shop_names();
  table.entries.push_back({"shop", "web", "shop/front", {"web"}, {}, {"10.0.1.2"}});
  EXPECT_EQ(told(table, "web"), "10.0.0.4");
  table.entries.front().fallback = std::exchange(table.entries.front().addresses, {});
  EXPECT_EQ(told(table, "web"), "10.0.0.4, 10.0.1.2");
}

TEST(Dns, AContainersNamesLeadToItAloneUnlessTheyAreTheServices) {
  for (const char* name : {"shop-web-1", "mail.example.test", "shop-web-1.shop.berth.internal"})
    EXPECT_EQ(told(shop_names(), name), "10.0.0.3") << name;
  EXPECT_EQ(told(shop_names(), "web"), "10.0.0.4");
  EXPECT_EQ(told(shop_names(), "shop-db-1"), "upstream");
}

TEST(Dns, ANameMayEndInThatOfANetworkThatTheClientIsOn) {
  EXPECT_EQ(told(shop_names(), "web.shop_front"), "10.0.0.4");
  EXPECT_EQ(told(shop_names(), "shop-web-1.shop_front"), "10.0.0.3");
  EXPECT_EQ(told(shop_names(), "web.shop_back"), "upstream");
  EXPECT_EQ(told(shop_names(), "db.shop_front"), "upstream");
}

TEST(Dns, AReverseLookupNamesOnlyAContainerThatSharesANetwork) {
  dns::NameTable table = shop_names();
  EXPECT_EQ(told(table, "3.0.0.10.in-addr.arpa"), "shop-web-1.shop_front");
  EXPECT_EQ(told(table, "5.0.0.10.in-addr.arpa"), "no");
  EXPECT_EQ(told(table, "5.2.0.192.in-addr.arpa"), "upstream");
  const std::string packet = query("3.0.0.10.in-addr.arpa", 12);
  EXPECT_TRUE(dns::handle_query(dns::Names(table), dns_client, packet, dns::Transport::udp, 0)
                  .reply.ends_with("\0\x0C\0\x01\0\0\0\0\0\x17\x0Ashop-web-1\x0Ashop_front\0"s));
  table.entries.front().network_name = std::string(64, 'x');
  EXPECT_EQ(told(table, "3.0.0.10.in-addr.arpa"), "shop-web-1");
}

TEST(Dns, AShortNameGoesUpstreamOnlyIfItIsNoServicesAndMayLeave) {
  dns::NameTable table = shop_names();
  EXPECT_EQ(told(table, "nas"), "upstream");
  EXPECT_EQ(told(table, "down"), "");
  EXPECT_EQ(told(table, "nas.shop.berth.internal"), "no");
  table.allowed_names[dns_client.text()] = {"nas.lan.test"};
  EXPECT_EQ(told(table, "nas"), "no");
  EXPECT_EQ(told(table, "nas.lan.test"), "upstream");
  table.clients.front().internal = true;
  EXPECT_EQ(told(table, "nas.lan.test"), "no");
}

TEST(Dns, AViewOfTheMeshWithOtherTextForAnAddressIsRefused) {
  const std::string text = "10.0.1.2; flush ruleset";
  EXPECT_TRUE(fails_with(dns::validate(dns::MeshView{.names = {{.fallback = {text}}}}), "not an IPv4 address"));
  EXPECT_TRUE(
      fails_with(dns::validate(dns::MeshView{.names = {{.containers = {{text, {"a"}}}}}}), "not an IPv4 address"));
}

StartRequest routed_request() {
  StartRequest request;
  request.hostname = "mail";
  request.network = Attachment{"10.0.0.2", "10.0.0.1"};
  return request;
}

TEST(NameFiles, HostsHasTheFullNameAndTheShortOneAfterTheExtraHosts) {
  StartRequest request = routed_request();
  request.domain_name = "example.test";
  EXPECT_TRUE(network::hosts_file(request, {{"node", "host-gateway"}})
                  .ends_with("ff02::2\tip6-allrouters\n10.0.0.1\tnode\n10.0.0.2\tmail.example.test mail\n"));
}

TEST(NameFiles, LeaveOutServersThatAnInstanceCannotReach) {
  EXPECT_EQ(network::resolv_conf(routed_request(), {},
                                 "nameserver 127.0.0.53\nnameserver\t192.0.2.1\nnameserver ::1\n# x y\nsearch a b"),
            "nameserver 192.0.2.1\nsearch a b\n");
}

TEST(NameFiles, TheProjectIsSearchedFirstAndThenTheNodesDomainsOrTheServices) {
  const std::string nodes = "nameserver 192.0.2.1\nsearch old\ndomain lan.test # here\noptions edns0\n";
  network::NameSettings settings{.use_resolver = true, .search = "shop"};
  EXPECT_EQ(network::resolv_conf(routed_request(), settings, nodes),
            "nameserver 10.0.0.1\nsearch shop lan.test\noptions edns0\n");
  settings.search_domains = {"."};
  settings.options = {"ndots:2\nnameserver"};
  EXPECT_EQ(network::resolv_conf(routed_request(), settings, nodes),
            "nameserver 10.0.0.1\nsearch shop\noptions ndots:2 nameserver\n");
}

}  // namespace
}  // namespace berth
