// SPDX-License-Identifier: Apache-2.0
#include "tests/unit/fake_node.hpp"

namespace berth {
namespace {

class NodeJobs : public NodeTest {
 protected:
  Result<Job> submit(const std::string& command, const std::function<void(JobSpec&)>& adjust = {}) {
    node::JobRequest request{"shop", {}, {}, std::make_shared<engine::JobFeed>(ok(Flag::create()))};
    request.spec.image = command;
    request.spec.command = {command};
    if (adjust) adjust(request.spec);
    auto accepted = node().await<Result<node::AcceptedJob>>(
        [&](const auto& done) { node().jobs().admission.submit(request, done); });
    return BERTH_TRY(std::move(accepted)).job;
  }

  Job latest(const Job& job) {
    return ok(node().ask([&] { return node().jobs().table.find(job.id, {}); }));
  }
  Job when(const Job& job, Outcome outcome) {
    if (!eventually([&] { return latest(job).outcome == outcome; }))
      throw std::runtime_error(to_json(latest(job)).text());
    return latest(job);
  }
};

TEST_F(NodeJobs, AJobWaitsForASlotAndKeepsItsPlaceAndItsImageThroughARestart) {
  config.jobs.scopes[whole_node].concurrency = 1;
  const Job first = when(ok(submit("first")), Outcome::running);
  const Job second = ok(submit("second"));
  const Job third = ok(submit("third"));
  EXPECT_EQ(second.outcome, Outcome::queued);

  stop_node();
  EXPECT_EQ(node().images().wanted().size(), 3);
  machine.exit(first.instance, 7);
  EXPECT_EQ(when(first, Outcome::exited).exit_code, 7);
  machine.exit(when(second, Outcome::running).instance, 0);
  when(third, Outcome::running);
  EXPECT_EQ(machine.started(), (Strings{"first", "second", "third"}));
  EXPECT_TRUE(eventually([this] { return node().images().wanted().size() == 1; }));
}

TEST_F(NodeJobs, AJobIsStoppedAtItsTimeoutAndNotBefore) {
  const Job job = when(ok(submit("slow", [](JobSpec& spec) { spec.timeout_ms = 60'000; })), Outcome::running);
  advance(59'999);
  EXPECT_FALSE(latest(job).ending);
  advance(1);
  when(job, Outcome::timed_out);
  EXPECT_TRUE(eventually([this] { return machine.ids().empty(); }));
}

TEST_F(NodeJobs, ABudgetRefusesAJobUntilItsPeriodEnds) {
  config.jobs.scopes[whole_node].budgets[Period::daily] = 1;
  ok(submit("first"));
  stop_node();
  EXPECT_TRUE(fails_with(submit("second"), "budget"));
  advance(86'400'000);
  when(ok(submit("third")), Outcome::running);
  EXPECT_FALSE(contains(machine.started(), "second"));
}

TEST_F(NodeJobs, AKeyGivesTheSameJobAgainAndRefusesOtherWork) {
  const auto keyed = [](JobSpec& spec) { spec.idempotency_key = "nightly"; };
  const Job job = when(ok(submit("report", keyed)), Outcome::running);
  stop_node();
  EXPECT_EQ(ok(submit("report", keyed)).id, job.id);
  EXPECT_TRUE(fails_with(submit("purge", keyed), "different work"));
  EXPECT_EQ(machine.started(), Strings{"report"});
}

TEST_F(NodeJobs, OnlyAJobWithRetriesOutlastsAnOutage) {
  machine.set_away(true);
  EXPECT_TRUE(fails_with(submit("hasty"), "away"));
  const Job patient = ok(submit("patient", [](JobSpec& spec) { spec.retries = 1; }));
  machine.set_away(false);
  advance(500);
  EXPECT_EQ(when(patient, Outcome::running).retried, 1);
  EXPECT_EQ(machine.started(), Strings{"patient"});
}

TEST_F(NodeJobs, TheHistoryKeepsTheNewest) {
  config.jobs.history = 2;
  for (const char* name : {"a", "b", "c"}) {
    const Job job = when(ok(submit(name)), Outcome::running);
    machine.exit(job.instance, 0);
    when(job, Outcome::exited);
    advance(1);
  }
  Strings kept;
  for (const Job& job : node().ask([this] { return node().jobs().table.list({}); })) kept.push_back(job.image);
  EXPECT_EQ(kept, (Strings{"b", "c"}));
}

}  // namespace
}  // namespace berth
