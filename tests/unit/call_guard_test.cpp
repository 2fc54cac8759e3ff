// SPDX-License-Identifier: Apache-2.0
#include "core/backends/call_guard.hpp"

#include "tests/unit/testing.hpp"

namespace berth::backends {
namespace {

/// A guard between a host that grants everything and a backend that replies what it is told to.
class GuardedBackend {
 public:
  explicit GuardedBackend(Isolation isolation, const std::string& probe = R"({"ready": true})")
      : probe_(ok(Json::parse(probe))) {
    const CallGuard guard({.name = "box", .isolation = isolation},
                          [this](const std::string& slip, const std::string& /*field*/) { slips.push_back(slip); });
    plugin_ = guard.of_operations(std::make_unique<Replying>(reply_, probe_));
    services_ = guard.of_services([](const auto&, const auto&, const auto&) { return Json::object(); });
    // No probe comes first, so it is for the guard to ask.
    operate("start", R"({"id": "a", "argv": ["sh", "-c", "work"]})");
  }

  void operate(const std::string& operation, const std::string& request, const std::string& reply = "{}") {
    (operation == "probe" ? probe_ : reply_) = ok(Json::parse(reply));
    ok(plugin_->call(operation, ok(Json::parse(request)), {}));
  }

  Result<Json> ask(const std::string& service, const std::string& request) {
    const std::vector<SharedFd> descriptors{ok(open_file("/dev/null", O_RDONLY))};
    return services_(service, ok(Json::parse(request, &descriptors)), {});
  }

  Result<Json> spawn(const std::string& argv, const std::string& more = "") {
    return ask("keeper.spawn", cat(R"({"id": "a", "argv": )", argv, more.empty() ? "" : ", ", more, '}'));
  }

  Strings slips;

 private:
  struct Replying : Plugin {
    Replying(const Json& its_reply, const Json& its_probe) : reply(its_reply), probe(its_probe) {}
    Result<Json> call(const std::string& operation, const Json& /*request*/, const Deadline& /*deadline*/) override {
      return operation == "probe" ? probe : reply;
    }
    const Json& reply;
    const Json& probe;
  };

  Json reply_;
  Json probe_;
  std::unique_ptr<Plugin> plugin_;
  NamedCall services_;
};

constexpr const char* workload_argv = R"(["sh", "-c", "work"])";
constexpr const char* tool_argv = R"(["bwrap", "--", "sh", "-c", "work"])";
constexpr const char* on_the_node = "would run on the node's own files";

TEST(CallGuard, AnIsolatedWorkloadNeedsARootThatIsNotTheNodes) {
  GuardedBackend backend(Isolation::container);
  for (const char* root : {"", R"("root": "")", R"("root": null)", R"("root": "/")", R"("root": ".")",
                           R"("root": "/dev/..")", R"("reports": true)", R"("program": {"$fd": 0})"})
    EXPECT_TRUE(fails_with(backend.spawn(workload_argv, root), on_the_node)) << root;
  EXPECT_TRUE(fails_with(backend.spawn(R"(["/copy/bin/sh", "-c", "work"])"), on_the_node));
  ok(backend.spawn(workload_argv, R"("root": "/dev")"));
}

TEST(CallGuard, AToolOrALauncherNeedsNoRoot) {
  GuardedBackend backend(Isolation::sandbox);
  ok(backend.spawn(tool_argv));
  ok(backend.spawn(R"(["/usr/bin/dash", "-c", "work"])"));
  ok(backend.spawn(workload_argv, R"("program": {"$fd": 0}, "reports": true)"));
  // One instance's command is no reason to refuse another's launcher.
  backend.operate("start", R"({"id": "b", "argv": ["launcher"]})");
  ok(backend.spawn(R"(["launcher"])"));
  EXPECT_EQ(backend.slips, Strings{});
}

TEST(CallGuard, AnExecIsKnownAfterItsCallAndUnderAnyIdUntilDestroy) {
  GuardedBackend backend(Isolation::container);
  backend.operate("exec", R"({"id": "a", "argv": ["ls"]})");
  EXPECT_TRUE(fails_with(backend.ask("keeper.exec", R"({"id": "a", "argv": ["ls"]})"), on_the_node));
  EXPECT_TRUE(fails_with(backend.ask("keeper.exec", R"({"id": "a-1", "argv": ["ls"]})"), on_the_node));
  backend.operate("destroy", R"({"id": "a"})");
  ok(backend.ask("keeper.exec", R"({"id": "a-1", "argv": ["ls"]})"));
}

TEST(CallGuard, AMisspeltConfinementIsRefusedEvenForALauncher) {
  GuardedBackend backend(Isolation::container);
  for (const char* field :
       {"rootfs", "chroot", "Root", "rot", "root_dir", "namespace", "namspaces", "cgroups", "cgrup"})
    EXPECT_TRUE(fails_with(backend.spawn(tool_argv, cat('"', field, "\": 1")), "did you mean")) << field;
  for (const char* harmless : {R"("host": 1)", R"("group": 1)", R"("rootfs": 1, "root": "/dev")",
                               R"("image": {}, "env": [], "lasting_root": "r", "read_only_root": true)"})
    EXPECT_TRUE(backend.spawn(tool_argv, harmless)) << harmless;
}

TEST(CallGuard, TheStrongestClaimOfManifestOrProbeCounts) {
  ok(GuardedBackend(Isolation::none).spawn(workload_argv, R"("rootfs": "/dev")"));
  GuardedBackend raised(Isolation::none, R"({"ready": true, "isolation": "sandbox"})");
  EXPECT_TRUE(fails_with(raised.spawn(workload_argv), "claims isolation sandbox"));
  raised.operate("probe", "{}", R"({"ready": false})");
  EXPECT_TRUE(fails_with(raised.spawn(workload_argv), "claims isolation sandbox"));
  GuardedBackend lowered(Isolation::container);
  lowered.operate("probe", "{}", R"({"ready": true, "isolation": "none"})");
  EXPECT_TRUE(fails_with(lowered.spawn(workload_argv), "claims isolation container"));
}

TEST(CallGuard, AnUnknownFieldIsReportedOnceWithItsPath) {
  GuardedBackend backend(Isolation::none);
  for (int time = 0; time < 2; ++time) {
    ok(backend.spawn(tool_argv, R"("tty": {"rows": 1, "colums": 2}, "user": "nobody")"));
    backend.operate("list", "{}", R"({"instances": [{"id": "a"}, {"ports": [{"hostip": ""}]}]})");
  }
  const std::string ignored = ", which the host ignores";
  EXPECT_EQ(
      backend.slips,
      (Strings{
          R"(the request to keeper.spawn has the unknown field "tty.colums" (did you mean "columns"?))" + ignored,
          R"(the request to keeper.spawn has the unknown field "user")" + ignored,
          R"(the reply to list has the unknown field "instances.ports.hostip" (did you mean "host_ip"?))" + ignored}));
}

TEST(CallGuard, WhatTheHostGaveMayBePassedOnWhole) {
  GuardedBackend backend(Isolation::none);
  const std::string start = R"({"id": "a", "image": {}, "argv": [], "env": [], "user": "u", "labels": {"x": "y"}})";
  for (const char* service : {"keeper.claim", "keeper.spawn", "network.tap"}) ok(backend.ask(service, start));
  ok(backend.ask("keeper.exec", R"({"id": "a", "argv": [], "env": [], "user": "u", "streams": {}})"));
  ok(backend.ask("images.layers", R"({"name": "n", "digest": "d", "absent": null})"));
  backend.operate("start", R"({"id": "b"})", R"({"name": "b", "pid": 1})");
  backend.operate("start", R"({"id": "b"})", R"({"name": "b", "fresh": false})");
  backend.operate("stop", "{}", R"({"message": "there is no instance"})");
  backend.operate("probe", "{}", R"({"ready": true, "attributes": {"any": "name"}})");
  EXPECT_EQ(backend.slips, Strings{});
}

TEST(CallGuard, ABackendThatMakesNamesUpCannotFillTheLog) {
  GuardedBackend backend(Isolation::none);
  for (int index = 0; index < 1000; ++index) ok(backend.ask("log", cat("{\"", index, std::string(500, 'x'), "\": 1}")));
  EXPECT_EQ(backend.slips.size(), 200);
  EXPECT_LT(backend.slips.back().size(), 200);
}

}  // namespace
}  // namespace berth::backends
