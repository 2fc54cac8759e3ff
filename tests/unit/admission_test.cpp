// SPDX-License-Identifier: Apache-2.0
#include "core/backends/admission.hpp"
#include "core/policy/placement/backend_choice.hpp"
#include "core/policy/placement/scheduler.hpp"
#include "core/runtime/observation.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

backends::DiscoveredLibrary library(const std::string& name) {
  return {cat("/p/libbackend_", name, ".so"), backends::PluginDescription{{.name = name}, {}}};
}

backends::DiscoveredLibrary broken(const std::string& name) {
  return {cat("/q/libbackend_", name, ".so"), invalid("it is broken")};
}

TEST(Admission, ARejectedFileDoesNotClashWithAGoodOneOfItsName) {
  const backends::Admission admission = ok(backends::admit({broken("a"), library("a")}, {.allow = Strings{"a"}}));
  EXPECT_EQ(admission.backends[0].status.state, BackendState::rejected);
  EXPECT_EQ(admission.backends[1].status.state, BackendState::probing);
}

TEST(Admission, TheNodeDoesNotStartOnAContradiction) {
  EXPECT_TRUE(fails_with(backends::admit({}, {}), "no libbackend_*.so was found"));
  EXPECT_TRUE(
      fails_with(backends::admit({broken("a")}, {}), "no allowed backend loaded: backend a is rejected: it is broken"));
  EXPECT_TRUE(fails_with(backends::admit({library("a")}, {.allow = Strings{}}), "no allowed backend"));
  EXPECT_TRUE(fails_with(backends::admit({library("a"), library("a")}, {}), "both called a"));
  EXPECT_TRUE(fails_with(backends::admit({library("a"), broken("b")}, {.allow = Strings{"a", "b"}}),
                         "compute.allow: backend b is rejected"));
  EXPECT_TRUE(fails_with(backends::admit({library("a"), library("b")}, {.allow = Strings{"a"}, .default_backend = "b"}),
                         "b is disabled"));
}

TEST(Admission, SettingsForAnAbsentBackendWarnUnlessTheyAreATypo) {
  EXPECT_EQ(ok(backends::admit({library("alpha")}, {.backends = {{"removed", {}}}})).warnings.size(), 1);
  EXPECT_TRUE(fails_with(backends::admit({library("alpha")}, {.backends = {{"alpah", {}}}}), "did you mean \"alpha\""));
  ComputeConfig renaming{.default_backend = "mine"};
  renaming.backends["mine"].library = "ALPHA";
  EXPECT_TRUE(fails_with(backends::admit({library("alpha")}, renaming), "needs the library \"ALPHA\""));
}

BackendStatus backend(const char* name, Isolation isolation, int priority, BackendState state = BackendState::ready) {
  return {.name = name, .state = state, .isolation = isolation, .priority = priority};
}

std::string chosen(const std::vector<BackendStatus>& backends, const std::string& usual,
                   const policy::BackendRequirements& requirements) {
  const auto choice = policy::choose_backend(backends, usual, requirements);
  return choice ? choice->value_or("(wait)") : choice.error().message;
}

TEST(Choice, TheDefaultIsUsedUnlessItIsTooWeak) {
  const std::vector backends{backend("box", Isolation::container, 9), backend("plain", Isolation::none, 99),
                             backend("vm", Isolation::vm, 1)};
  EXPECT_EQ(chosen(backends, "", {}), "box");
  EXPECT_EQ(chosen(backends, "vm", {}), "vm");
  EXPECT_EQ(chosen(backends, "plain", {}), "box");
  EXPECT_EQ(chosen(backends, "box", {.isolation = Isolation::sandbox}), "vm");
  EXPECT_EQ(chosen(backends, "", {.backend = "plain"}), "plain");
  EXPECT_TRUE(chosen(backends, "", {.backend = "x"})
                  .starts_with("there is no backend \"x\" (this node has box, plain, vm); to add it, "));
}

TEST(Choice, APreferredBackendIsUsedOnlyIfItIsThereAndIsolates) {
  const std::vector backends{backend("box", Isolation::container, 9), backend("plain", Isolation::none, 99),
                             backend("vm", Isolation::vm, 1)};
  EXPECT_EQ(chosen(backends, "box", {.preferred_backend = "vm"}), "vm");
  EXPECT_EQ(chosen(backends, "vm", {.preferred_backend = "runc"}), "vm");
  EXPECT_EQ(chosen(backends, "", {.preferred_backend = "plain"}), "box");
}

TEST(Choice, WorkGoesOnlyToABackendThatRunsItsPlatform) {
  std::vector backends{backend("box", Isolation::container, 9), backend("wasm", Isolation::sandbox, 99),
                       backend("raw", Isolation::container, 999)};
  backends[0].platforms = {"linux/amd64"};
  backends[1].platforms = {"wasi/wasm32"};
  backends[2].platforms = {"none"};
  EXPECT_EQ(chosen(backends, "wasm", {.platform = "linux/amd64"}), "box");
  EXPECT_EQ(chosen(backends, "box", {.platform = "wasip1/wasm"}), "wasm");
  EXPECT_EQ(chosen(backends, "", {}), "box");
  EXPECT_EQ(chosen(backends, "", {.isolation = Isolation::sandbox}), "wasm");
  EXPECT_EQ(chosen(backends, "", {.isolation = Isolation::sandbox, .platform = "linux"}),
            "backend box gives isolation container, which is weaker than sandbox");
  EXPECT_TRUE(chosen(backends, "", {.platform = "wasip2/wasm"}).starts_with("no backend here runs wasip2/wasm: "));
  EXPECT_EQ(chosen(backends, "raw", {.platform = "none"}), "work with no image must name its backend");
  EXPECT_EQ(chosen(backends, "", {.backend = "raw", .platform = "none"}), "raw");
  EXPECT_EQ(chosen(backends, "", {.backend = "box", .platform = "none"}), "backend box needs an image");
  EXPECT_EQ(chosen(backends, "", {.backend = "raw", .platform = "linux/amd64"}), "backend raw takes no image");
}

TEST(Choice, WaitsForABetterBackendThatIsStillProbing) {
  std::vector backends{backend("best", Isolation::vm, 2, BackendState::probing), backend("next", Isolation::vm, 1)};
  EXPECT_EQ(chosen(backends, "", {}), "(wait)");
  backends[0].state = BackendState::unavailable;
  EXPECT_EQ(chosen(backends, "", {}), "next");
  EXPECT_EQ(chosen(backends, "best", {}), "backend best is unavailable");
}

TEST(Choice, IsNeverASubstitute) {
  Dice dice;
  int made = 0;
  const auto some_features = [&dice] { return words(dice.text({"a ", "b "}, 2)); };
  for (int round = 0; round < 20'000; ++round) {
    std::vector<BackendStatus> backends;
    for (const char* name : {"0", "1", "2"}) {
      backends.push_back(backend(name, static_cast<Isolation>(dice.below(4)), static_cast<int>(dice.below(3)),
                                 static_cast<BackendState>(dice.below(2) * dice.below(5))));
      backends.back().features = some_features();
    }
    const Strings names{"", "", "0", "1"};
    const policy::BackendRequirements requirements{dice.pick(names), static_cast<Isolation>(dice.below(4)),
                                                   some_features()};
    const auto choice = policy::choose_backend(backends, dice.pick(names), requirements).value_or({});
    if (!choice) continue;
    ++made;
    const BackendStatus& picked = backends.at(std::stoul(*choice));
    EXPECT_TRUE(picked.state == BackendState::ready && picked.isolation >= requirements.isolation);
    EXPECT_TRUE(requirements.backend.empty() || requirements.backend == picked.name);
    for (const std::string& feature : requirements.features) EXPECT_TRUE(contains(picked.features, feature));
  }
  EXPECT_GT(made, 2000);
}

using Kind = runtime::Observation::Kind;

TEST(Observation, AnIncompleteListingProvesNothing) {
  EXPECT_EQ(runtime::interpret({.boot_id = "b"}, nullptr, false, "timed out", "b").kind, Kind::unknown);
}

TEST(Observation, OnlyAnInstanceThatWasNeverSeenInThisBootNeverStarted) {
  const runtime::Observation fresh = runtime::interpret({.boot_id = "b"}, nullptr, true, "no room", "b");
  EXPECT_FALSE(fresh.exit.started);
  EXPECT_EQ(fresh.exit.message, "no room");
  for (const InstanceRecord& record :
       {InstanceRecord{.boot_id = "older"}, InstanceRecord{.boot_id = "b", .started = true}}) {
    const runtime::Observation seen = runtime::interpret(record, nullptr, true, "", "b");
    EXPECT_TRUE(seen.kind == Kind::ended && seen.exit.started && !seen.exit.code);
  }
}

TEST(Observation, ASlowStartIsToldFromAnInterruptedOne) {
  const ListedInstance starting{.state = Phase::starting};
  EXPECT_EQ(runtime::interpret({.started = true}, &starting, true, "", "").kind, Kind::alive);
  EXPECT_EQ(runtime::interpret({}, &starting, true, "", "").kind, Kind::half_started);
}

}  // namespace
}  // namespace berth
