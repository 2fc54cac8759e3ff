// SPDX-License-Identifier: Apache-2.0
#include "core/policy/placement/scheduler.hpp"
#include "core/policy/placement/subnets.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

class Engine : public testing::Test {
 protected:
  Engine() {
    for (const char* id : {"c", "a", "b"}) add(id);
  }

  void add(const std::string& id) {
    NodeInfo& made = info_[id] = {{id, "host-" + id}, 0, {}, "linux/amd64", {1000, 1000}};
    made.backends.push_back({.name = "box",
                             .state = BackendState::ready,
                             .isolation = Isolation::container,
                             .features = {"network"},
                             .platforms = {"linux/amd64"}});
    sites_.push_back({id, Tier::paired, &made});
  }
  policy::Candidate& candidate(const std::string& id) {
    return *std::find_if(sites_.begin(), sites_.end(), [&id](const policy::Candidate& it) { return it.id == id; });
  }
  policy::Decision decision() { return policy::decide(sites_, request_, trust_, kinds_); }
  std::string chosen(size_t count) {
    request_.replicas.resize(count);
    std::string nodes;
    for (const policy::Choice& choice : decision().choices) nodes += choice.node;
    return nodes;
  }

  std::map<std::string, NodeInfo> info_;
  std::vector<policy::Candidate> sites_;
  policy::ScheduleRequest request_{.kind = service_kind, .project = "shop", .name = "web", .digest = "sha256:1"};
  TrustConfig trust_;
  policy::KindRegistry kinds_ = policy::built_in_kinds();
};

TEST_F(Engine, SpreadsAndBreaksTiesById) { EXPECT_EQ(chosen(7), "abcabca"); }

TEST_F(Engine, EachHardConstraintGivesItsReason) {
  const std::map<std::string, std::function<void(policy::Candidate&, NodeInfo&)>> faults{
      {"it is lost", [](policy::Candidate& it, NodeInfo&) { it.silence = "it is lost"; }},
      {"stale", [](policy::Candidate& it, NodeInfo&) { it.fresh = false; }},
      {"drained", [](policy::Candidate& it, NodeInfo&) { it.draining = true; }},
      {"tier discovered", [](policy::Candidate& it, NodeInfo&) { it.tier = Tier::discovered; }},
      {"no ready backend", [](policy::Candidate&, NodeInfo& it) { it.backends.clear(); }},
      {"weaker than container", [](policy::Candidate&, NodeInfo& it) { it.backends[0].isolation = Isolation::none; }},
      {"lacks the feature network", [](policy::Candidate&, NodeInfo& it) { it.backends[0].features.clear(); }},
      {"runs linux/arm64", [](policy::Candidate&, NodeInfo& it) { it.backends[0].platforms = {"linux/arm64"}; }},
      {"of memory",
       [](policy::Candidate& it, NodeInfo& own) { it.placed.memory_bytes = own.local_use.memory_bytes = 460; }},
      {"CPU core", [](policy::Candidate& it, NodeInfo&) { it.placed.cpu_millis = 950; }},
      {"port 80/tcp",
       [](policy::Candidate& it, NodeInfo&) {
         it.ports = {{1, 80}};
       }},
      {"requires !zone=b", [](policy::Candidate&, NodeInfo& it) { it.labels["zone"] = "b"; }},
      {"of its own", [](policy::Candidate&, NodeInfo& it) {
         it.services.push_back({"shop", "web"});
       }}};
  request_.requirements = {.features = {"network"}, .platform = "linux/amd64"};
  request_.resources = {100, 100};
  request_.ports = {{8080, 80}};
  request_.constraints.require = {"!zone=b"};
  for (const auto& [phrase, spoil] : faults) {
    const std::pair sound(candidate("a"), info_["a"]);
    spoil(candidate("a"), info_["a"]);
    EXPECT_EQ(chosen(2), "bc") << phrase;
    const policy::Assessment last = decision().ranking.back();
    EXPECT_EQ(last.reasons.size(), 1) << phrase;
    EXPECT_NE(join(last.reasons).find(phrase), std::string::npos) << join(last.reasons);
    std::tie(candidate("a"), info_["a"]) = sound;
  }
}

TEST_F(Engine, ScoresWeighImagesLoadPreferencesAndStickiness) {
  info_["b"].images = {"sha256:1"};
  EXPECT_EQ(chosen(1), "b");
  candidate("b").placed.memory_bytes = 500;
  EXPECT_EQ(chosen(1), "a");
  request_.replicas = {"b"};
  EXPECT_EQ(chosen(1), "b");
  request_.constraints.avoid = {"host-b"};
  EXPECT_EQ(chosen(1), "a");
  request_.constraints.prefer = {"c"};
  EXPECT_EQ(chosen(3), "ccc");
}

TEST_F(Engine, ReplicasThatShareAVolumeStayTogether) {
  request_.together = true;
  EXPECT_EQ(chosen(3), "aaa");
  request_.homes = {"c"};
  EXPECT_EQ(chosen(2), "cc");
  candidate("c").silence = "it is lost";
  EXPECT_EQ(chosen(1), "");
  EXPECT_EQ(decision().refusal->status, Status::unavailable);
}

TEST_F(Engine, AnEmbedderCanReplaceTheKinds) {
  kinds_ = {{"packed", {{.spread = -100}}}};
  EXPECT_EQ(chosen(1), "");
  request_.kind = "packed";
  EXPECT_EQ(chosen(3), "aaa");
}

TEST_F(Engine, FillsExactlyTheRoomThatThereIsInWhateverOrderItIsShownTheSites) {
  Dice dice;
  for (int turn = 0; turn < 300; ++turn) {
    request_.resources.memory_bytes = 50 + dice.below(400);
    size_t room = 0;
    for (policy::Candidate& each : sites_) {
      each.placed.memory_bytes = dice.below(1000);
      room += (1000 - each.placed.memory_bytes) / request_.resources.memory_bytes;
    }
    const size_t count = dice.below(12);
    const std::string nodes = chosen(count);
    ASSERT_EQ(nodes.size(), std::min(count, room));
    for (const policy::Candidate& each : sites_)
      ASSERT_LE(each.placed.memory_bytes +
                    std::count(nodes.begin(), nodes.end(), each.id[0]) * request_.resources.memory_bytes,
                1000);
    std::rotate(sites_.begin(), sites_.begin() + 1, sites_.end());
    ASSERT_EQ(chosen(count), nodes);
  }
}

TEST_F(Engine, PlacesManyAtOnceAsItWouldOneAtATime) {
  Dice dice;
  request_.requirements.backend = "box";
  for (int turn = 0; turn < 300; ++turn) {
    const auto amount = [&dice](size_t step) { return static_cast<int64_t>(step * dice.below(5)); };
    request_.resources = {amount(70), amount(60)};
    request_.max_per_node = static_cast<int>(amount(1));
    request_.host_network = dice.below(2) == 0;
    request_.ports.assign(dice.below(4) == 0 ? 1 : 0, {.target = 80, .published = 80});
    request_.constraints.prefer.assign(dice.below(2), "b");
    for (policy::Candidate& each : sites_) {
      each.placed = {amount(200), amount(200)};
      each.copies = each.placements = static_cast<int>(dice.below(2));
    }
    const std::string together = chosen(12);
    std::string apart;
    for (std::string next; apart.size() < 12 && !(next = chosen(1)).empty(); apart += next) {
      candidate(next).placed = candidate(next).placed + request_.resources;
      candidate(next).copies = ++candidate(next).placements;
    }
    ASSERT_EQ(together, apart);
  }
}

TEST(Subnets, NoTwoNodesAreEverKeptOverlappingOnes) {
  Dice dice;
  const Strings usual{"10.77.0.0/20", "10.77.0.0/16", "10.112.0.0/20", "10.112.16.0/24", "10.113.0.0/16"};
  for (int turn = 0; turn < 200; ++turn) {
    policy::NodeRecords targets;
    for (int number = 0; number < 8; ++number) {
      NodeRecord& joining =
          targets[cat(number)] = {.id = cat(number), .tier = Tier::paired, .info = NodeInfo{}, .host = "10.112.32.9"};
      joining.info->network = {{}, {}, dice.pick(usual), dice.below(4) == 0, dice.below(2) == 0};
      const NetworkInfo own = *joining.info->network;
      const bool keeps = (own.given || own.in_use) && policy::subnet_rival(targets, joining).empty();
      const StringMap changes = policy::allot_subnets(targets, {});
      ASSERT_EQ(changes.size(), changes.count(joining.id));
      if (!changes.empty()) joining.subnet = changes.at(joining.id);
      ASSERT_EQ(joining.subnet.empty(), own.given && !keeps);
      ASSERT_TRUE(!keeps || joining.subnet == own.subnet);
      ASSERT_NE(joining.subnet, "10.112.32.0/20");
      for (const auto& [id, other] : targets) {
        if (id == joining.id || other.subnet.empty() || joining.subnet.empty()) continue;
        ASSERT_FALSE(ok(Subnet::parse(other.subnet)).overlaps(ok(Subnet::parse(joining.subnet))));
      }
    }
  }
}

TEST(Subnets, ThatOfARemovedNodeIsGivenOutLast) {
  const SubnetPool pool{ok(Subnet::parse("10.1.0.0/23")), 24};
  const std::map<std::string, RetiredSubnet> retired{{"10.1.0.0/24", {"10.1.0.0/24"}}};
  policy::NodeRecords targets;
  for (const char* id : {"a", "b"}) {
    targets[id] = {.id = id, .tier = Tier::paired, .info = NodeInfo{}};
    targets[id].info->network = {.subnet = "10.77.0.0/20"};
  }
  EXPECT_EQ(policy::allot_subnets(targets, pool, retired), (StringMap{{"a", "10.1.1.0/24"}, {"b", "10.1.0.0/24"}}));
}

}  // namespace
}  // namespace berth
