// SPDX-License-Identifier: Apache-2.0
#include <random>

#include "core/api/docker/containers/create_request.hpp"
#include "core/api/docker/containers/stream_client.hpp"
#include "core/api/docker/times.hpp"
#include "core/policy/resources/standalone_resolution.hpp"
#include "core/policy/services/containers.hpp"
#include "tests/unit/testing.hpp"

namespace berth::api::docker {
namespace {

ServiceSpec spec_of_request(const std::string& members) {
  auto request = read_create_request(Json::parse(cat(R"({"Image":"a",)", members, '}')).take());
  EXPECT_TRUE(request) << request.error().message;
  return request.value_or({}).spec;
}

TEST(DockerApi, AnEntrypointAndACommandMeetTheImagesAsOnDocker) {
  const ImageConfig image{.entrypoint = {"entry"}, .command = {"usual"}};
  const std::map<std::string, Strings> cases{{R"("Cmd":[],"Entrypoint":null)", {"entry", "usual"}},
                                             {R"("Cmd":"own")", {"entry", "own"}},
                                             {R"("Entrypoint":["other"])", {"other"}},
                                             {R"("Entrypoint":[])", {"usual"}},
                                             {R"("Entrypoint":[""],"Cmd":["own"])", {"own"}},
                                             {R"("Entrypoint":[""])", {}}};
  for (const auto& [members, argv] : cases)
    EXPECT_EQ(resolve_start(spec_of_request(members), image, "id", "", {}).value_or({}).argv, argv) << members;
}

TEST(DockerApi, TheLastOfAVariableCountsAndOneWithNoValueIsUnset) {
  const ImageConfig image{.command = {"x"}, .env = {"A=image", "B=image", "PATH=/bin"}};
  const ServiceSpec spec = spec_of_request(R"("Env":["A=1","A","B","B=2=3"])");
  EXPECT_EQ(resolve_start(spec, image, "id", "", {})->env, (Strings{"B=2=3", "PATH=/bin"}));
}

TEST(DockerApi, PortsThatTheCliSpeltOutAreARangeAgain) {
  const ServiceSpec spec = spec_of_request(R"("HostConfig":{"PortBindings":{"101/tcp":[{"HostPort":"201"}],
      "99/tcp":[{"HostPort":"199"}],"100/tcp":[{"HostPort":"200"}],"100/udp":null}})");
  EXPECT_EQ(spec.ports,
            (ServicePorts{{.target = 99, .published = 199, .count = 3}, {.target = 100, .protocol = Protocol::udp}}));
}

TEST(DockerApi, AMomentReadsBackInBothOfItsForms) {
  std::mt19937_64 dice(24);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  for (int round = 0; round < 1000; ++round) {
    const auto ms = static_cast<int64_t>(dice() % 4'000'000'000'000) + 1000;
    const int64_t ns = ms * ns_per_ms + round;
    EXPECT_EQ(*parse_moment(format_moment(ms * ns_per_ms)), ms * ns_per_ms);
    EXPECT_EQ(*parse_moment(cat(ns / ns_per_second, '.', cat(ns_per_second + ns % ns_per_second).substr(1))), ns);
  }
}

TEST(DockerApi, FiltersHaveTwoShapesAndEveryLabelMustFit) {
  for (const char* text : {R"({"label":["a","b=1"],"name":["^x$","y"]})",
                           R"({"label":{"a":true,"b=1":true},"name":{"^x$":true,"y":true}})"}) {
    const Filters filters = Filters::parse(text, {"label", "name"}).take();
    EXPECT_TRUE(filters.passes_labels({{"a", ""}, {"b", "1"}}));
    EXPECT_FALSE(filters.passes_labels({{"a", ""}, {"b", "2"}}));
    EXPECT_FALSE(filters.passes_labels({{"b", "1"}}));
    EXPECT_TRUE(filters.passes_pattern("name", "x") && filters.passes_pattern("name", "aya"));
    EXPECT_FALSE(filters.passes_pattern("name", "xx"));
  }
}

TEST(DockerApi, AKeyThatOnlyBeginsTheDetachSequenceStillReachesTheContainer) {
  DetachKeys keys = DetachKeys::parse("ctrl-a,d").take();
  EXPECT_EQ(keys.filter("x\x01"), "x");
  EXPECT_EQ(keys.filter("y\x01\x01"), "\x01y\x01");
  EXPECT_FALSE(keys.was_typed());
  EXPECT_EQ(keys.filter("dz"), "");
  EXPECT_TRUE(keys.was_typed());
}

TEST(Standalone, ComesToRestOnlyWhenNothingWillStartItAgain) {
  policy::Service service{.replicas = {{{.started_ms = 1}}}};
  service.record.policy.restart.when = RestartWhen::on_failure;
  policy::Replica& last = service.replicas.back();
  EXPECT_FALSE(policy::has_come_to_rest(service));
  last.exit = {.code = 1};
  EXPECT_FALSE(policy::has_come_to_rest(service));
  last.told_to_end = true;
  EXPECT_TRUE(policy::has_come_to_rest(service));
  last = {{.exit = ExitRecord{.code = 0}}};
  EXPECT_TRUE(policy::has_come_to_rest(service));
  last.dismissed = true;  // It is being restarted.
  EXPECT_FALSE(policy::has_come_to_rest(service));
}

TEST(Standalone, OneThatLeavesItsLastNetworkSharesNoneAndHasNoWayOut) {
  const NetworkRecord bridge = policy::Catalog().all_networks().at("/bridge");
  ServiceSpec spec;
  ASSERT_TRUE(policy::join_network(spec, spec, bridge, {}));
  ASSERT_TRUE(policy::leave_network(spec, "own", bridge));
  const auto alone = networks_of("_docker", spec);
  ASSERT_EQ(alone.size(), 1U);
  EXPECT_TRUE(alone.at("_docker/own").internal);
  ASSERT_TRUE(policy::join_network(spec, spec, bridge, {}));
  EXPECT_EQ(spec.networks.size(), 1U);
}

}  // namespace
}  // namespace berth::api::docker
