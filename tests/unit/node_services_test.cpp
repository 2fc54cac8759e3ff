// SPDX-License-Identifier: Apache-2.0
#include "tests/unit/fake_node.hpp"

namespace berth {
namespace {

class NodeServices : public NodeTest {
 protected:
  static ServiceSpec running(const std::string& command) {
    ServiceSpec spec;
    spec.image = "app";
    spec.command = {command};
    spec.restart.when = RestartWhen::always;
    return spec;
  }

  policy::DeploymentReport apply(std::map<std::string, ServiceSpec> services) {
    return ok(node::deploy_on(node(), {"shop", {std::move(services)}}));
  }

  ServiceStatus status(const std::string& name) {
    for (const ServiceStatus& service : node().ask([this] { return node().services().statuses("shop"); })) {
      if (service.name == name) return service;
    }
    return {};
  }

  /// Waits until the service's only row has this state.
  ReplicaStatus row_when(const std::string& name, ReplicaState state) {
    std::vector<ReplicaStatus> rows;
    const auto reached = [&] { return (rows = status(name).replicas).size() == 1 && rows[0].state == state; };
    if (!eventually(reached)) throw std::runtime_error(to_json(rows).text());
    return rows[0];
  }

  Result<Strings> command(policy::Command what, const std::string& name) {
    return node().ask([&] { return node().services().command(what, node().services().all().at("shop/" + name), {}); });
  }
};

TEST_F(NodeServices, ACrashedReplicaWaitsOutItsBackOffAndKeepsItsContainer) {
  apply({{"web", running("serve")}});
  const ReplicaStatus first = row_when("web", ReplicaState::running);
  machine.exit(first.instance, 3);
  EXPECT_TRUE(row_when("web", ReplicaState::restarting).reason.starts_with("the container exited with code 3"));
  ASSERT_TRUE(eventually([this] { return machine.ids().empty(); }));
  advance(99);
  EXPECT_TRUE(row_when("web", ReplicaState::restarting).blocked);

  advance(1);
  const ReplicaStatus second = row_when("web", ReplicaState::running);
  EXPECT_NE(second.instance, first.instance);
  EXPECT_EQ(second.container, first.container);
  EXPECT_EQ(second.restarts, 1);
}

TEST_F(NodeServices, ADependantStartsOnlyOnceItsDependencyHasCompleted) {
  ServiceSpec migration = running("migrate");
  migration.restart = {};
  ServiceSpec web = running("serve");
  web.depends_on["migration"] = {Condition::service_completed_successfully};
  apply({{"migration", migration}, {"web", web}});
  const std::string instance = row_when("migration", ReplicaState::running).instance;
  EXPECT_EQ(row_when("web", ReplicaState::pending).reason, "waiting for migration to complete");

  machine.exit(instance, 0);
  row_when("web", ReplicaState::running);
  EXPECT_EQ(machine.started(), (Strings{"migrate", "serve"}));
}

TEST_F(NodeServices, AFailedUpdateHaltsAndLeavesTheOldVersionRunning) {
  ServiceSpec web = running("old");
  web.start_first = true;
  apply({{"web", web}});
  const std::string old = row_when("web", ReplicaState::running).instance;
  web.command = {"new"};
  EXPECT_EQ(apply({{"web", web}}).actions.at("web"), "update");
  ASSERT_TRUE(eventually([this] { return machine.ids().size() == 2; }));
  Strings others = machine.ids();
  std::erase(others, old);

  machine.exit(others.at(0), 1);
  ASSERT_TRUE(eventually([this] { return status("web").rollout == Rollout::failed; }));
  EXPECT_EQ(status("web").reason, "the update is halted, since the container exited with code 1");
  EXPECT_TRUE(eventually([&] { return machine.ids() == Strings{old}; }));
}

TEST_F(NodeServices, ANewDaemonAdoptsWhatRunsAndRemembersWhatWasStopped) {
  apply({{"web", running("serve")}, {"worker", running("work")}});
  const std::string instance = row_when("web", ReplicaState::running).instance;
  row_when("worker", ReplicaState::running);
  ok(command(policy::Command::stop, "worker"));
  row_when("worker", ReplicaState::stopped);

  stop_node();
  EXPECT_EQ(row_when("web", ReplicaState::running).instance, instance);
  advance(60'000);
  row_when("worker", ReplicaState::stopped);
  EXPECT_EQ(machine.started().size(), 2);
}

TEST_F(NodeServices, AReplicaWaitsForRoomAndStartsWhenAnotherGivesItUp) {
  ServiceSpec large = running("first");
  large.reserved_memory_bytes = 600;
  apply({{"first", large}});
  row_when("first", ReplicaState::running);
  ServiceSpec another = large;
  another.command = {"second"};
  apply({{"first", large}, {"second", another}});
  ASSERT_TRUE(eventually([this] { return status("second").replicas.at(0).blocked; }));

  ok(command(policy::Command::stop, "first"));
  row_when("first", ReplicaState::stopped);
  EXPECT_EQ(machine.started(), Strings{"first"});
  advance(1000);
  row_when("second", ReplicaState::running);
}

TEST_F(NodeServices, AnImageIsLeasedThroughAStopAndARestartUntilItsServiceIsRemoved) {
  apply({{"web", running("serve")}});
  row_when("web", ReplicaState::running);
  const std::set leased{status("web").digest};
  ok(command(policy::Command::stop, "web"));
  ASSERT_TRUE(eventually([this] { return machine.ids().empty(); }));
  stop_node();
  EXPECT_EQ(node().images().wanted(), leased);

  ok(node::deploy_on(node(), {.project = "shop", .remove_orphans = true}));
  EXPECT_TRUE(eventually([this] { return node().images().wanted().empty(); }));
}

}  // namespace
}  // namespace berth
