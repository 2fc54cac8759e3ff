// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/planner.hpp"

#include "core/policy/services/ports.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// Carries out the planner's steps on instances that start, end and change health at random. Revision "bad" never
/// works.
class Simulation {
 public:
  Simulation(Dice& dice, int count, bool exclusive) : dice_(dice) {
    service.policy = {
        .replicas = count, .restart = {RestartWhen::always}, .stop_first = exclusive, .start_first = !exclusive};
    service.current.revision = "1";
  }

  void update(const char* revision) {
    service.previous = service.current;
    service.current.revision = revision;
  }

  void tick() {
    now_ms_ += 100;
    for (const policy::Step& step : policy::plan(service, replicas, {.now_ms = now_ms_}).steps) take(step);
    for (policy::Replica& replica : replicas) {
      if (!replica.live() || dice_.below(3) != 0) continue;
      if (replica.dismissed || (replica.revision == "bad" && dice_.below(2) == 0)) {
        replica.exit = {.code = 1, .time_ms = now_ms_};
      } else if (replica.life == policy::Replica::Life::starting) {
        replica.life = policy::Replica::Life::running;
        replica.started_ms = now_ms_;
      } else {
        replica.health = replica.revision == "bad" ? Health::unhealthy : Health::healthy;
      }
    }
  }

  int count(const std::function<bool(const policy::Replica&)>& wanted) const {
    return static_cast<int>(std::count_if(replicas.begin(), replicas.end(), wanted));
  }

  ServiceRecord service;
  std::vector<policy::Replica> replicas;

 private:
  void take(const policy::Step& step) {
    const auto named = std::find_if(replicas.begin(), replicas.end(),
                                    [&](const policy::Replica& it) { return it.instance == step.instance; });
    if (step.kind == policy::Step::Kind::stop) named->dismissed = true;
    if (step.kind == policy::Step::Kind::prove) named->proven = true;
    if (step.kind == policy::Step::Kind::halt) service.halted = step.text;
    if (step.kind == policy::Step::Kind::complete) service.previous.reset();
    if (step.kind == policy::Step::Kind::note_restart) service.restart = step.progress;
    for (policy::Replica& replica : replicas)
      replica.dismissed |= step.kind == policy::Step::Kind::restart && replica.replica == step.replica;
    if ((step.kind == policy::Step::Kind::forget || step.kind == policy::Step::Kind::launch) &&
        named != replicas.end()) {
      EXPECT_FALSE(named->live());
      replicas.erase(named);
    }
    if (step.kind != policy::Step::Kind::launch) return;
    ++sequence_;
    replicas.push_back({{.instance = cat(sequence_),
                         .replica = step.replica,
                         .sequence = sequence_,
                         .revision = step.text,
                         .health = Health::starting}});
  }

  Dice& dice_;
  int64_t now_ms_ = 0;
  int64_t sequence_ = 0;
};

TEST(Planner, AnUpdateKeepsReplicasServingAndEndsOnAVersionThatWorks) {
  Dice dice;
  for (int round = 0; round < 200; ++round) {
    const int count = 1 + static_cast<int>(dice.below(4));
    const bool exclusive = round % 2 == 0;
    const bool bad = round % 4 < 2;
    Simulation world(dice, count, exclusive);
    for (int tick = 0; tick < 60; ++tick) world.tick();
    world.update(bad ? "bad" : "2");
    for (int tick = 0; tick < 150; ++tick) {
      world.tick();
      ASSERT_GE(world.count(&policy::Replica::serving), exclusive ? count - 1 : count);
      ASSERT_LE(world.count([](const policy::Replica& it) { return it.live() && it.replica == 1; }), exclusive ? 1 : 2);
    }
    EXPECT_EQ(
        world.count([bad](const policy::Replica& it) { return it.serving() && it.revision == (bad ? "1" : "2"); }),
        count);
    EXPECT_EQ(world.count(&policy::Replica::live), count);
    EXPECT_EQ(world.service.halted.empty(), !bad);
    EXPECT_TRUE(policy::plan(world.service, world.replicas, {.now_ms = INT32_MAX}).steps.empty());
  }
}

TEST(Planner, ARestartReplacesEveryInstanceOnceAndNoMoreAtATimeThanAnUpdateWould) {
  Dice dice;
  for (int round = 0; round < 100; ++round) {
    const int count = 1 + static_cast<int>(dice.below(5));
    Simulation world(dice, count, false);
    const int at_once = world.service.policy.update_parallelism = 1 + static_cast<int>(dice.below(2));
    for (int tick = 0; tick < 60; ++tick) world.tick();
    for (int number = 1; number <= count; ++number) world.service.restart.waiting.push_back(number);
    for (int tick = 0; tick < 200; ++tick) {
      world.tick();
      ASSERT_GE(world.count(&policy::Replica::serving), count - at_once);
    }
    const auto is_second = [count](const policy::Replica& it) {
      return it.sequence > count && it.sequence - count <= count;
    };
    EXPECT_EQ(world.count(is_second), count);
    EXPECT_TRUE(world.service.restart.empty());
  }
}

policy::Replica proven_replica(int number, const char* revision) {
  return {{.instance = cat(revision, number),
           .replica = number,
           .sequence = number,
           .revision = revision,
           .started_ms = 1,
           .proven = true},
          policy::Replica::Life::running};
}

TEST(Planner, VersionsOverlapOnlyForACallerAndNeverOverSomethingExclusive) {
  const auto overlaps = [](const ServicePolicy& policy, const policy::PlanContext& context = {},
                           const ReplicaSpec& spec = {}) {
    const ServiceRecord service{.policy = policy, .current = {"2", spec}, .previous = Version{"1"}};
    const std::vector<policy::Replica> replicas{proven_replica(1, "1")};
    return policy::plan(service, replicas, context).steps.at(0).kind == policy::Step::Kind::launch;
  };
  EXPECT_FALSE(overlaps({}));
  EXPECT_TRUE(overlaps({.replicas = 2, .update_parallelism = 0}));
  EXPECT_TRUE(overlaps({.ports = {{80}}}));
  EXPECT_TRUE(overlaps({.start_first = true}));
  EXPECT_TRUE(overlaps({}, {.has_dependants = true}));
  EXPECT_FALSE(overlaps({.ports = {{80}}, .stop_first = true}));
  EXPECT_FALSE(overlaps({}, {.has_dependants = true, .lends_namespace = true}));
  ReplicaSpec writer;
  writer.volumes = {{.name = "data"}};
  EXPECT_FALSE(overlaps({.start_first = true}, {}, writer));
}

TEST(Planner, AnUpdateRestsBetweenItsSteps) {
  const ServiceRecord service{
      .policy = {.replicas = 2, .update_delay_ms = 500}, .current = {"2"}, .previous = Version{"1"}};
  std::vector<policy::Replica> replicas{proven_replica(1, "2"), proven_replica(2, "1")};
  replicas[0].proven_ms = 1000;
  const policy::Plan resting = policy::plan(service, replicas, {.now_ms = 1499});
  EXPECT_TRUE(resting.steps.empty());
  EXPECT_EQ(resting.wake_ms, 1500);
  EXPECT_EQ(policy::plan(service, replicas, {.now_ms = 1500}).steps.at(0).replica, 2);
}

TEST(Planner, AnInstanceInAnUnknownStateIsNeverReplaced) {
  const ServiceRecord service{.policy = {.restart = {RestartWhen::always}}};
  for (const bool dismissed : {false, true}) {
    const std::vector<policy::Replica> replicas{
        {{.instance = "a", .dismissed = dismissed}, policy::Replica::Life::unknown}};
    EXPECT_TRUE(policy::plan(service, replicas, {.now_ms = INT32_MAX}).steps.empty());
  }
}

TEST(Planner, TheBackOffDoublesToAMinuteAndALongLifeClearsIt) {
  const auto delay = [](int failures, int64_t lived_ms) {
    const policy::Replica ended{
        {.failures = failures, .started_ms = 1, .exit = ExitRecord{.code = 1, .time_ms = 1 + lived_ms}}};
    return policy::restart_time({RestartWhen::on_failure}, ended).value() - ended.exit->time_ms;
  };
  EXPECT_EQ(delay(0, 5), 100);
  EXPECT_EQ(delay(3, 5), 800);
  EXPECT_EQ(delay(1000, 5), 60'000);
  EXPECT_EQ(delay(1000, 10'000), 100);
}

TEST(Ports, AChoiceIsKeptAndAvoidsEveryoneElses) {
  policy::PortBook book{.taken = {{.published = 7000}}, .check_free = [](const ServicePort& port) {
                          return port.published != 7001 ? Result<>() : invalid("in use");
                        }};
  const ServicePorts asked{{80, 7000, 7005}, {81}};
  const auto assigned = ok(policy::assign_ports(asked, {{81, 30'000}}, book));
  EXPECT_EQ(assigned, (ServicePorts{{80, 7002}, {81, 30'000}}));
  EXPECT_TRUE(fails_with(policy::assign_ports({{80, 7002, 0, "127.0.0.1"}}, {}, book), "already published"));
  EXPECT_TRUE(policy::assign_ports({{80, 7002, 0, "", Protocol::udp}}, {}, book));
}

}  // namespace
}  // namespace berth
