#include "core/dns/message.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

using namespace std::string_literals;

std::string query(const std::string& name) {
  std::string packet = "\x12\x34\x01\0\0\x01\0\0\0\0\0\0"s;
  for (const std::string& label : split(name, '.')) packet += cat(static_cast<char>(label.size()), label);
  return packet + "\0\0\x01\0\x01"s;
}

Names two_projects() {
  return Names({"10.0.0.0/24",
                {"192.0.2.1"},
                {{"a", "db", "a/default", {"db"}, {"10.0.0.2"}}, {"b", "web", "b/default", {"web"}, {}}},
                {{"b", "web", {"b/default"}, {"10.0.0.3"}}}});
}

TEST(Dns, AServiceWithNoHealthyReplicaStillResolvesForItself) {
  const Address self = ok(Address::parse("10.0.0.3"));
  EXPECT_EQ(two_projects().decide(self, "web").addresses, std::vector{self});
}

TEST(Dns, NoPacketGetsAnotherProjectsAddressOrSendsAnInternalNameUpstream) {
  const Names names = two_projects();
  const Strings asked{"db", "DB.a.berth.internal", "db.b.berth.internal", "web", "example.test"};
  Dice dice;
  int forwarded = 0;
  for (int round = 0; round < 30'000; ++round) {
    const std::string name = dice.pick(asked);
    std::string packet = query(name);
    const size_t damage = dice.below(3);
    for (size_t i = 0; i < damage; ++i) packet[dice.below(packet.size())] = static_cast<char>(dice.below(256));
    if (damage == 2) packet.resize(dice.below(packet.size() + 20));
    const Handling handling =
        handle_query(names, {0x0A000003 + static_cast<uint32_t>(dice.below(2))}, packet, Transport::udp, 0);
    ASSERT_LE(handling.reply.size(), 512);
    ASSERT_FALSE(handling.reply.ends_with("\x0A\0\0\x02"s));
    ASSERT_TRUE(damage > 0 || handling.upstreams.empty() == (name != "example.test"));
    forwarded += handling.upstreams.empty() ? 0 : 1;
  }
  EXPECT_GT(forwarded, 1000);
}

}  // namespace
}  // namespace berth
