#include "core/node/planner.hpp"

#include "core/node/ports.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// Carries out the planner's steps on instances that start, end and change health at random. Revision "bad" never
/// works.
class Simulation {
 public:
  Simulation(Dice& dice, int count, bool exclusive) : dice_(dice) {
    service.policy = {.replicas = count, .restart = {RestartWhen::always}, .stop_first = exclusive};
    service.current.revision = "1";
  }

  void update(const char* revision) {
    service.previous = service.current;
    service.current.revision = revision;
  }

  void tick() {
    now_ms_ += 100;
    for (const Step& step : plan(service, replicas, {.now_ms = now_ms_}).steps) take(step);
    for (Replica& replica : replicas) {
      if (!replica.live() || dice_.below(3) != 0) continue;
      if (replica.dismissed || (replica.revision == "bad" && dice_.below(2) == 0)) {
        replica.exit = {.code = 1, .time_ms = now_ms_};
      } else if (replica.life == Replica::Life::starting) {
        replica.life = Replica::Life::running;
        replica.started_ms = now_ms_;
      } else {
        replica.health = replica.revision == "bad" ? Health::unhealthy : Health::healthy;
      }
    }
  }

  int count(const std::function<bool(const Replica&)>& wanted) const {
    return static_cast<int>(std::count_if(replicas.begin(), replicas.end(), wanted));
  }

  ServiceRecord service;
  std::vector<Replica> replicas;

 private:
  void take(const Step& step) {
    const auto named =
        std::find_if(replicas.begin(), replicas.end(), [&](const Replica& it) { return it.instance == step.instance; });
    if (step.kind == Step::Kind::stop) named->dismissed = true;
    if (step.kind == Step::Kind::prove) named->proven = true;
    if (step.kind == Step::Kind::halt) service.halted = step.text;
    if (step.kind == Step::Kind::settle) service.previous.reset();
    if ((step.kind == Step::Kind::forget || step.kind == Step::Kind::launch) && named != replicas.end()) {
      EXPECT_FALSE(named->live());
      replicas.erase(named);
    }
    if (step.kind != Step::Kind::launch) return;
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
      ASSERT_GE(world.count(&Replica::serving), exclusive ? count - 1 : count);
      ASSERT_LE(world.count([](const Replica& it) { return it.live() && it.replica == 1; }), exclusive ? 1 : 2);
    }
    EXPECT_EQ(world.count([bad](const Replica& it) { return it.serving() && it.revision == (bad ? "1" : "2"); }),
              count);
    EXPECT_EQ(world.count(&Replica::live), count);
    EXPECT_EQ(world.service.halted.empty(), !bad);
    EXPECT_TRUE(plan(world.service, world.replicas, {.now_ms = INT32_MAX}).steps.empty());
  }
}

TEST(Planner, AnInstanceInAnUnknownStateIsNeverReplaced) {
  const ServiceRecord service{.policy = {.restart = {RestartWhen::always}}};
  for (const bool dismissed : {false, true}) {
    const std::vector<Replica> replicas{{{.instance = "a", .dismissed = dismissed}, Replica::Life::unknown}};
    EXPECT_TRUE(plan(service, replicas, {.now_ms = INT32_MAX}).steps.empty());
  }
}

TEST(Planner, TheBackOffDoublesToAMinuteAndALongLifeClearsIt) {
  const auto delay = [](int failures, int64_t lived_ms) {
    const Replica ended{
        {.failures = failures, .started_ms = 1, .exit = ExitRecord{.code = 1, .time_ms = 1 + lived_ms}}};
    return restart_time({RestartWhen::on_failure}, ended).value() - ended.exit->time_ms;
  };
  EXPECT_EQ(delay(0, 5), 100);
  EXPECT_EQ(delay(3, 5), 800);
  EXPECT_EQ(delay(1000, 5), 60'000);
  EXPECT_EQ(delay(1000, 10'000), 100);
}

TEST(Ports, AChoiceIsKeptAndAvoidsEveryoneElses) {
  PortBook book{.taken = {{.published = 7000}}, .is_free = [](const Port& port) { return port.published != 7001; }};
  const std::vector<Port> asked{{80, 7000, 7005}, {81}};
  const auto assigned = ok(assign_ports(asked, {{81, 30'000}}, book));
  EXPECT_EQ(assigned, (std::vector<Port>{{80, 7002}, {81, 30'000}}));
  EXPECT_TRUE(fails_with(assign_ports({{80, 7002, 0, "127.0.0.1"}}, {}, book), "already published"));
  EXPECT_TRUE(assign_ports({{80, 7002, 0, "", Protocol::udp}}, {}, book));
}

}  // namespace
}  // namespace berth
