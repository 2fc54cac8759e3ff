// SPDX-License-Identifier: Apache-2.0
#include "core/network/topology.hpp"
#include "core/policy/services/service.hpp"
#include "core/runtime/health.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// Checks an instance that started at 0 and passes while `passes` says so. Returns when `reached` first held.
int64_t time_until(runtime::HealthSchedule schedule, const std::function<bool(int64_t)>& passes,
                   const std::function<bool(const runtime::HealthReading&)>& reached) {
  for (int64_t now = 0; now < 1'000'000;) {
    const int64_t wait = schedule.note({passes(now), "why"}, now, now);
    if (reached(schedule.reading())) return now;
    now += std::max<int64_t>(wait, 1);
  }
  return -1;
}

bool is_confirmed(const runtime::HealthReading& it) { return it.health == Health::healthy && !it.unconfirmed; }
bool is_unhealthy(const runtime::HealthReading& it) { return it.health == Health::unhealthy && it.failure == "why"; }

TEST(HealthSchedule, AFirstStartIsConfirmedAndFailedOnlyAtDockersTimes) {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    const auto interval = static_cast<int64_t>(100 + dice.below(20'000));
    const auto up_at = static_cast<int64_t>(dice.below(30'000));
    const int retries = 1 + static_cast<int>(dice.below(4));
    const runtime::HealthSchedule first({.interval_ms = interval, .retries = retries}, {Health::starting, true}, 0);
    // A temporary server answers at first, then nothing, and then the real one.
    const auto passes = [=](int64_t now) { return now < std::min(interval, up_at) / 2 || now >= up_at; };
    const int64_t checks = std::max<int64_t>((up_at + interval - 1) / interval, 1);
    ASSERT_EQ(time_until(first, passes, is_confirmed), checks * interval);
    ASSERT_EQ(time_until(
                  first, [](int64_t) { return false; }, is_unhealthy),
              retries * interval);
  }
}

TEST(HealthSchedule, ALaterStartIsHealthyAtItsFirstEarlyPass) {
  const runtime::HealthSchedule again({.interval_ms = 30'000, .retries = 3}, {Health::starting, false}, 0);
  EXPECT_EQ(time_until(
                again, [](int64_t now) { return now >= 250; }, is_confirmed),
            300);
}

TEST(HealthSchedule, NothingFailsInTheStartPeriod) {
  const runtime::HealthSchedule slow({.interval_ms = 1000, .start_period_ms = 10'000, .retries = 2},
                                     {Health::starting, true}, 0);
  EXPECT_EQ(time_until(
                slow, [](int64_t) { return false; }, is_unhealthy),
            11'000);
}

class Topology : public testing::Test {
 protected:
  Topology() { web().record = {.project = "shop", .name = "web", .published = {{80, 8080}}}; }

  policy::Service& web() { return services["shop/web"]; }
  /// Its address ends in `host`.
  policy::Replica& add(int number, int host, Health health = Health::none) {
    own(cat("10.0.0.", host));
    return web().replicas.emplace_back(policy::Replica{{.replica = number,
                                                        .address = cat("10.0.0.", host),
                                                        .group = {1, {"shop/default"}},
                                                        .started_ms = 1,
                                                        .health = health}});
  }
  void own(const std::string& address) { owned["shop/web"].insert(ok(Address::parse(address))); }
  network::FirewallState firewall() const { return network::firewall_for(services, mesh, owned); }
  Strings port() const { return firewall().forwards.at(0).addresses; }

  policy::ServiceMap services;
  dns::MeshView mesh;
  network::OwnedAddresses owned;
};

TEST_F(Topology, TrafficGoesToTheHealthyOrElseToTheRunningUnlessThatIsRefused) {
  add(1, 2, Health::unhealthy);
  add(2, 3, Health::starting);
  EXPECT_EQ(port(), (Strings{"10.0.0.2", "10.0.0.3"}));
  web().record.policy.traffic = Traffic::healthy;
  EXPECT_EQ(port(), Strings{});
  add(3, 4, Health::healthy);
  web().record.policy.traffic = Traffic::running;
  EXPECT_EQ(port(), Strings{"10.0.0.4"});
}

TEST_F(Topology, APortStaysWithTheReadyVersionHoweverItsRangeIsWritten) {
  add(1, 2).revision = "old";
  add(1, 3, Health::starting);
  const auto first_for = [this](const ServicePorts& old, const ServicePorts& now, uint16_t number) {
    web().record.previous = Version{.revision = "old", .ports = old};
    web().record.published = now;
    const auto forwards = firewall().forwards;
    return std::ranges::find_if(forwards, [number](const auto& it) { return it.find(number) != nullptr; })->addresses;
  };
  const ServicePorts range{{.target = 80, .published = 80, .count = 3}};
  const ServicePorts wider{{.target = 80, .published = 80, .count = 9}};
  EXPECT_EQ(first_for(one_by_one(range), range, 81), Strings{"10.0.0.2"});
  EXPECT_EQ(first_for({{80, 80}}, {{.target = 80, .published = 80, .ipv4_only = true}}, 80), Strings{"10.0.0.2"});
  EXPECT_EQ(first_for(range, wider, 81), Strings{"10.0.0.2"});
  EXPECT_EQ(first_for(range, wider, 85), Strings{"10.0.0.3"});
  EXPECT_EQ(first_for(wider, range, 81), Strings{"10.0.0.2"});
}

TEST_F(Topology, AnAddressLeadsOnOnceItsContainerIsLeavingOrGoneButNotWhenItHasCrashed) {
  add(1, 2);
  add(2, 3).exit = ExitRecord{.code = 1};
  add(3, 4).dismissed = true;
  add(4, 5, Health::starting).address_reused = true;
  own("10.0.0.6");
  const auto redirects = firewall().redirects;
  ASSERT_EQ(redirects.size(), 1);
  EXPECT_EQ(redirects[0].from, (Strings{"10.0.0.4", "10.0.0.5", "10.0.0.6"}));
  EXPECT_EQ(redirects[0].to, Strings{"10.0.0.2"});
  EXPECT_EQ(redirects[0].held, Strings{"10.0.0.5"});
}

TEST_F(Topology, ARedirectMayWaitOnlyForMoreReplicasToJoin) {
  for (int number = 1; number <= 3; ++number) add(number, number + 1, Health::starting).address_reused = true;
  const auto may_wait_after = [this](const auto& change) {
    const auto before = firewall().redirects;
    change(web().replicas);
    return network::only_some_join(services, before, firewall().redirects);
  };
  EXPECT_TRUE(may_wait_after([](auto& all) { all[0].health = Health::healthy; }));
  EXPECT_TRUE(may_wait_after([](auto& all) { all[1].health = Health::healthy; }));
  EXPECT_FALSE(may_wait_after([](auto& all) { all[0].dismissed = true; }));
  EXPECT_FALSE(may_wait_after([](auto& all) { all[0].exit.emplace(); }));
  EXPECT_FALSE(may_wait_after([](auto& all) { all[2].health = Health::healthy; }));
}

TEST_F(Topology, AnotherNodesAddressLeadsOnOnceThatNodeNoLongerHasIt) {
  for (const char* address : {"10.1.0.2", "10.1.0.3", "10.2.0.2"}) own(address);
  services.clear();
  mesh.names = {{"shop", "web", "shop/default", {"web"}, {"10.2.0.2"}}};
  mesh.members["shop/default"] = {"10.1.0.3", "10.2.0.2"};
  EXPECT_EQ(firewall().redirects.at(0).from, Strings{"10.1.0.2"});
  mesh.diverted = {"10.1.0.3"};
  EXPECT_EQ(firewall().redirects.at(0).from, (Strings{"10.1.0.2", "10.1.0.3"}));
  EXPECT_EQ(firewall().redirects.at(0).to, Strings{"10.2.0.2"});
}

}  // namespace
}  // namespace berth
