// SPDX-License-Identifier: Apache-2.0
#include "core/policy/services/apply.hpp"

#include "core/policy/services/dependencies.hpp"
#include "tests/unit/testing.hpp"

namespace berth::policy {
namespace {

class Apply : public testing::Test {
 protected:
  /// Plans it, and stores the plan. Each service then has one healthy replica.
  Result<policy::ApplyPlan> apply(const policy::Deployment& deployment) {
    policy::ApplyInput input{deployment,
                             services,
                             {},
                             "tag",
                             [](const ImageId& /*image*/) { return std::nullopt; },
                             [](ServiceRecord& /*record*/, const policy::Service* /*old*/) { return Result<>(); }};
    for (const auto& [name, spec] : deployment.spec.services)
      input.proposals[name] = {{cat(++revisions_), spec, {spec.image, spec.image}, spec.backend}};
    policy::ApplyPlan plan = BERTH_TRY(policy::plan_apply(input));
    for (const ServiceRecord& removed : plan.removals) services.erase(removed.key());
    for (const policy::ServiceChange& change : plan.changes) {
      policy::Replica replica{{.revision = change.record.current.revision, .has_volumes = true, .started_ms = 1}};
      services[change.record.key()] = {change.record, {replica}};
      services[change.record.key()].record.restart_owed = false;
    }
    return plan;
  }

  static ServiceSpec service(const std::string& image, const Strings& restarts_with = {}) {
    ServiceSpec spec;
    spec.image = image;
    for (const std::string& name : restarts_with) spec.depends_on[name].restart = true;
    return spec;
  }

  policy::ServiceMap services;

 private:
  int revisions_ = 0;
};

TEST_F(Apply, AnUpdateRestartsItsDependantsAndLeavesTheRest) {
  policy::Deployment shop{"shop",
                          {{{"db", service("db:1")}, {"app", service("app", {"db"})}, {"other", service("other")}}}};
  ok(apply(shop));
  shop.spec.services["db"].image = "db:2";
  const policy::ApplyPlan plan = ok(apply(shop));
  EXPECT_EQ(plan.report.actions, (StringMap{{"app", "restart"}, {"db", "update"}, {"other", "unchanged"}}));
  EXPECT_EQ(services.at("shop/db").record.previous->spec.image, "db:1");
}

TEST_F(Apply, OrphansAreOnlyReportedUnlessAskedAndNeverAnotherProjects) {
  ok(apply({"shop", {{{"old", service("old")}}}}));
  ok(apply({"shop2", {{{"old", service("old")}}}}));
  EXPECT_EQ(ok(apply({"shop"})).report.actions, (StringMap{{"old", "orphan"}}));
  EXPECT_EQ(services.size(), 2);
  ok(apply({.project = "shop", .remove_orphans = true}));
  ASSERT_EQ(services.size(), 1);
  EXPECT_TRUE(services.contains("shop2/old"));
}

TEST_F(Apply, AServiceWithVolumesDoesNotChangeItsBackend) {
  policy::Deployment shop{"shop", {{{"db", service("db")}}}};
  shop.spec.services["db"].backend = "one";
  ok(apply(shop));
  shop.spec.services["db"].backend = "two";
  EXPECT_TRUE(fails_with(apply(shop), "would be left behind on backend one"));
}

TEST_F(Apply, WhateverWasAppliedIsUnchangedWhenAppliedAgain) {
  Dice dice;
  for (int round = 0; round < 200; ++round) {
    policy::Deployment shop{.project = "shop", .remove_orphans = true};
    Strings earlier;
    for (const char* name : {"d", "a", "c", "b"}) {
      if (dice.below(4) == 0) continue;
      ServiceSpec& spec = shop.spec.services[name] =
          service(cat("image:", dice.below(2)), earlier.empty() ? Strings{} : Strings{dice.pick(earlier)});
      spec.replicas = static_cast<int>(dice.below(3));
      earlier.emplace_back(name);
    }
    ok(apply(shop));
    for (const policy::ServiceChange& change : ok(apply(shop)).changes)
      ASSERT_FALSE(change.differs || change.updates || change.revives) << "round " << round;
  }
}

TEST_F(Apply, ARestartReachesEachDependantOnceAndNoneThatIsStopped) {
  ok(apply({"shop",
            {{{"db", service("db")},
              {"left", service("left", {"db"})},
              {"right", service("right", {"db"})},
              {"top", service("top", {"left", "right"})},
              {"off", service("off", {"db"})}}}}));
  services.at("shop/off").record.stopped = {1};
  Strings names;
  for (const ServiceRecord& record :
       ok(policy::plan_command(services.at("shop/db"), services, policy::Command::restart, {})))
    names.push_back(record.name);
  EXPECT_EQ(names, (Strings{"db", "left", "right", "top"}));
  EXPECT_EQ(ok(policy::plan_command(services.at("shop/db"), services, policy::Command::stop, {})).size(), 1);
}

}  // namespace
}  // namespace berth::policy
