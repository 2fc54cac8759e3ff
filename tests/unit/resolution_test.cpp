// SPDX-License-Identifier: Apache-2.0
#include "core/policy/resources/resolution.hpp"
#include "core/policy/resources/catalog_edits.hpp"
#include "core/rpc/protocol.hpp"
#include "core/store/migrations.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

/// A node's records, and projects of one service each, which is on every network and mounts every volume.
class Resolving : public testing::Test {
 protected:
  static constexpr bool by_token = true;

  static policy::Deployment request(const std::string& project, std::string_view declarations, bool token = false) {
    policy::Deployment deployment{project, ok(parse_as<ProjectSpec>(cat(R"({"services": {}, )", declarations, '}')))};
    deployment.by_token = token;
    ServiceSpec& app = deployment.spec.services["app"];
    app.image = "box";
    for (const auto& [key, network] : deployment.spec.networks) app.networks[key];
    for (const auto& [key, volume] : deployment.spec.volumes) app.volumes.push_back({.name = key, .target = '/' + key});
    return deployment;
  }

  policy::ResourceView view() {
    policy::ResourceView all{catalog_, {}, held_};
    for (const auto& [project, service] : services_) all.services.push_back(&service);
    return all;
  }

  Result<ServiceSpec> apply(const policy::Deployment& deployment) {
    const policy::Resolution resolution = BERTH_TRY(policy::resolve_resources(deployment, view()));
    const ServiceSpec& spec = resolution.deployment.spec.services.at("app");
    catalog_ = resolution.catalog;
    warnings_ = join(resolution.warnings);
    services_[deployment.project] = {deployment.project, "app", spec, {"1", spec}};
    const policy::Resolution again = ok(policy::resolve_resources(deployment, view()));
    EXPECT_EQ(to_json(again.deployment.spec).text(), to_json(resolution.deployment.spec).text());
    EXPECT_TRUE(again.catalog == catalog_);
    return spec;
  }

  /// The keys of the volumes that it gets.
  Result<Strings> mounts(const std::string& project, std::string_view volumes, bool token = false) {
    return named_volumes(project, BERTH_TRY(apply(request(project, cat(R"("volumes": )", volumes), token))));
  }

  Result<Strings> joins(const std::string& project, std::string_view networks, bool token = false) {
    const ServiceSpec spec = BERTH_TRY(apply(request(project, cat(R"("networks": )", networks), token)));
    Strings keys;
    for (const auto& [key, membership] : networks_of(project, spec)) keys.push_back(key);
    return keys;
  }

  Result<Strings> job_mounts(const std::string& project, const std::string& name, bool token = false) {
    JobSpec job;
    job.volumes.push_back({.name = name, .target = "/v"});
    catalog_ = BERTH_TRY(policy::resolve_volumes(job, project, token, view()));
    return named_volumes(project.empty() ? "default" : project, job);
  }

  /// As if release 0.1.0 had stored this service.
  void inherit(const std::string& project, const ServiceSpec& spec) {
    services_[project] = {project, "app", spec, {"1", spec}};
    for (const auto& [kind, key, value] :
         ok(store::migrated_records({1, {store::Change::put(project, services_[project])}}))) {
      if (kind == NetworkRecord::kind) catalog_.networks[key] = ok(parse_as<NetworkRecord>(*value));
      if (kind == VolumeRecord::kind) catalog_.volumes[key] = ok(parse_as<VolumeRecord>(*value));
    }
  }

  policy::Catalog catalog_;
  Strings held_;
  std::map<std::string, ServiceRecord> services_;
  std::string warnings_;
};

TEST_F(Resolving, ANameIsOneThingForEveryProject) {
  EXPECT_EQ(ok(mounts("a", R"({"v": {"name": "media"}})")), Strings{"a/media"});
  EXPECT_EQ(ok(mounts("b", R"({"w": {"name": "media"}})")), Strings{"a/media"});
  EXPECT_EQ(ok(mounts("c", R"({"media": {"external": true}})")), Strings{"a/media"});
  EXPECT_EQ(ok(job_mounts("", "media")), Strings{"a/media"});
  EXPECT_EQ(ok(joins("a", R"({"front": {"name": "edge"}})")), Strings{"a/front"});
  EXPECT_EQ(ok(joins("b", R"({"front": {}, "other": {"name": "edge"}})")), (Strings{"a/front", "b/front"}));
  EXPECT_EQ(services_.at("b").policy.network_names, (StringMap{{"a/front", "edge"}}));
  EXPECT_EQ(node_features(services_.at("b").current.spec), Strings{"shared_networks"});
  EXPECT_EQ(node_features(services_.at("c").current.spec), (Strings{"volumes", "shared_volumes"}));
  EXPECT_EQ(node_features(services_.at("a").current.spec), Strings{});
}

TEST_F(Resolving, ADefaultNameIsFoundButNeverByACollisionOfUnderscores) {
  EXPECT_EQ(ok(mounts("a_b", R"({"c": {"name": "a_b_c"}})")), Strings{"a_b/c"});
  EXPECT_EQ(ok(mounts("x", R"({"v": {"name": "a_b_c", "external": true}})")), Strings{"a_b/c"});
  EXPECT_EQ(ok(joins("x", R"({"default": {}, "n": {"name": "a_b_default", "external": true}})")),
            (Strings{"a_b/default", "x/default"}));
  EXPECT_EQ(ok(mounts("a", R"({"b_c": {"name": "a_b_c"}})")), Strings{"a/b_c"});
  EXPECT_TRUE(fails_with(mounts("y", R"({"v": {"name": "a_b_c"}})"), "ambiguous"));
  EXPECT_TRUE(fails_with(job_mounts("", "a_b_c"), "ambiguous"));
}

TEST_F(Resolving, AMissingExternalIsAnErrorThatSaysHowToMakeIt) {
  EXPECT_TRUE(
      fails_with(mounts("a", R"({"v": {"external": true, "place": "f:3"}})"), R"(f:3: volume "v": the external)"));
  EXPECT_TRUE(fails_with(joins("a", R"({"n": {"external": true}})"), "`berth network create n`"));
  ok(policy::create_network(catalog_, "", {{"n"}, true}));
  ok(policy::create_volume(catalog_, {}, "", {{"v"}}));
  EXPECT_EQ(ok(mounts("a", R"({"v": {"external": true}})")), Strings{"default/v"});
  EXPECT_EQ(ok(joins("a", R"({"bridge": {"external": true}, "m": {"name": "n", "external": true}, "n": {}})")),
            (Strings{"/bridge", "/n", "a/n"}));
  EXPECT_TRUE(networks_of("a", services_.at("a").current.spec).at("/n").internal);
}

TEST_F(Resolving, ANameAndAKeyThatAreSpeltAlikeAreTwoVolumes) {
  EXPECT_EQ(ok(mounts("a", R"({"data": {}, "old": {"name": "data"}})")), (Strings{"a/data", "a/data.2"}));
  EXPECT_EQ(ok(mounts("b", R"({"data": {}, "old": {"name": "data", "external": true}})")),
            (Strings{"b/data", "a/data.2"}));
}

TEST_F(Resolving, WhatTheFirstReleaseStoredResolvesToItselfEvenWhereTwoProjectsUsedOneName) {
  const auto stored = ok(parse_as<ServiceSpec>(R"({"image": "box", "external_volumes": ["kept"],
      "networks": {"back": {"internal": true}, "front": {}, "outer": {"external": true}},
      "volumes": [{"project": "", "name": "data", "target": "/data"}, {"project": "", "name": "kept", "target": "/kept"},
                  {"project": "", "name": "media", "target": "/v"}]})"));
  const std::string file = R"("networks": {"back": {"internal": true}, "front": {"name": "edge"},
      "out": {"name": "outer", "external": true}},
      "volumes": {"data": {}, "kept": {"external": true}, "v": {"name": "media"}})";
  for (const char* project : {"a", "b"}) inherit(project, stored);
  for (const char* project : {"a", "b"}) {
    ServiceSpec resolved = ok(apply(request(project, file)));
    resolved.network_names.clear();
    EXPECT_EQ(to_json(resolved).text(), to_json(stored).text());
  }
  EXPECT_TRUE(warnings_.find("keeps its own, which others know as b_media") != std::string::npos) << warnings_;
  EXPECT_EQ(ok(mounts("c", R"({"v": {"name": "media"}, "w": {"name": "b_media"}})")), (Strings{"a/media", "b/media"}));
}

TEST_F(Resolving, AVolumeWithNoRecordWinsForItsProject) {
  held_ = {"old/media"};
  EXPECT_TRUE(fails_with(mounts("a", R"({"media": {"external": true}})"), "write `name: old_media`"));
  EXPECT_EQ(ok(mounts("a", R"({"v": {"name": "media"}})")), Strings{"a/media"});
  EXPECT_EQ(ok(job_mounts("old", "media")), Strings{"old/media"});
  EXPECT_EQ(ok(mounts("old", R"({"v": {"name": "media"}})")), Strings{"old/media"});
}

TEST_F(Resolving, ARequestWithNoDeclarationsResolvesToItself) {
  policy::Deployment plain = request("a", R"("inactive": [])");
  ServiceSpec& app = plain.spec.services.at("app");
  EXPECT_EQ(to_json(ok(apply(plain))).text(), to_json(app).text());
  app.networks = {{"back", {.internal = true}}, {"outer", {.external = true}}};
  app.volumes = {{.name = "data", .target = "/data"}, {.name = "kept", .target = "/kept"}};
  app.external_volumes = {"kept"};
  EXPECT_TRUE(fails_with(apply(plain), "the external volume kept does not exist"));
  held_ = {"a/kept"};
  EXPECT_EQ(to_json(ok(apply(plain))).text(), to_json(app).text());

  app.volumes[0].project = "b";
  EXPECT_TRUE(fails_with(apply(plain), "cannot name its project"));
  app.volumes[0].project.clear();
  app.networks["b/default"].project = "b";
  EXPECT_TRUE(fails_with(apply(plain), "cannot name its project"));
}

TEST_F(Resolving, TheDefaultNetworkMayBeDeclared) {
  ok(policy::create_network(catalog_, "", {{"edge"}}));
  policy::Deployment shared = request("a", R"("networks": {"default": {"name": "edge", "external": true}})");
  shared.spec.services.at("app").networks.clear();
  EXPECT_EQ(networks_of("a", ok(apply(shared))).begin()->first, "/edge");
  shared.spec.networks["default"] = {{}, true};
  EXPECT_TRUE(networks_of("a", ok(apply(shared))).at("a/default").internal);
}

TEST_F(Resolving, ANetworkThatAnotherProjectIsOnStaysAsItIs) {
  ok(joins("a", R"({"front": {"name": "edge"}})"));
  ok(joins("b", R"({"edge": {"external": true}})"));
  EXPECT_TRUE(fails_with(joins("a", R"({"front": {}})"), "b/app uses it"));
  EXPECT_TRUE(fails_with(joins("a", R"({"front": {"name": "edge", "internal": true}})"), "b/app uses it"));
  EXPECT_TRUE(fails_with(joins("c", R"({"n": {"name": "edge", "internal": true}})"), "is not internal"));
  EXPECT_EQ(ok(joins("a", R"({"front": {}, "moved": {"name": "edge"}})")), (Strings{"a/front", "a/front.2"}));
  services_.erase("a");
  policy::remove_unused_networks(catalog_, view().services, "a");
  EXPECT_TRUE(fails_with(policy::remove_network(catalog_, view().services, "", "edge"), "in use by b/app"));
  EXPECT_TRUE(fails_with(policy::remove_network(catalog_, view().services, "a", "front.2"), "there is no network"));
}

TEST_F(Resolving, AVolumeWithADeviceIsABind) {
  policy::Deployment deployment = request("a", R"("volumes": {"v": {"name": "disk", "device": "/srv"}})");
  auto& mounts = deployment.spec.services.at("app").volumes;
  mounts.push_back({.name = "v", .target = "/part", .read_only = true});
  mounts.push_back({.name = "v", .target = "/bare", .no_copy = true});
  const ServiceSpec spec = ok(apply(deployment));
  EXPECT_EQ(to_json(spec.binds).text(),
            R"([{"source":"/srv","target":"/v","seed":true},{"source":"/srv","target":"/bare"}])");
  EXPECT_EQ(to_json(spec.read_only_binds).text(), R"([{"source":"/srv","target":"/part","seed":true}])");
  EXPECT_EQ(policy::users_of(catalog_.volumes.at("a/disk"), view().services), Strings{"a/app"});
  EXPECT_EQ(ok(apply(request("b", R"("volumes": {"disk": {"external": true}})"))).binds.at(0).source, "/srv");
  mounts[1].subpath = "in/here";
  EXPECT_TRUE(fails_with(apply(deployment), "takes no subpath"));
  held_ = {"c/v"};
  EXPECT_TRUE(fails_with(apply(request("c", R"("volumes": {"v": {"device": "/srv"}})")), "would hide"));
}

TEST_F(Resolving, ATokenReachesOnlyItsProjectsOwn) {
  ok(apply(request("a", R"("networks": {"default": {}, "n": {"name": "edge"}}, "volumes": {"v": {"name": "media"}})")));
  ok(policy::create_network(catalog_, "", {{"free"}}));
  ok(policy::create_volume(catalog_, {}, "", {{"free"}}));
  ok(policy::create_volume(catalog_, {}, "t", {{"disk"}, "/srv"}));
  for (const char* name : {"edge", "media", "a_default", "a_media", "free", "default_free", "bridge"}) {
    const std::string external = cat(R"({"x": {"external": true, "name": ")", name, R"("}})");
    for (const char* project : {"t", "default"}) {
      EXPECT_TRUE(fails_with(joins(project, external, by_token), "reaches no other")) << name;
      EXPECT_TRUE(fails_with(mounts(project, external, by_token), "reaches no other")) << name;
    }
  }
  EXPECT_EQ(ok(joins("t", R"({"n": {"name": "edge"}})", by_token)), Strings{"t/n"});
  EXPECT_EQ(ok(mounts("t", R"({"v": {"name": "media"}})", by_token)), Strings{"t/media"});
  EXPECT_EQ(ok(job_mounts("t", "a_media", by_token)), Strings{"t/a_media"});
  EXPECT_TRUE(fails_with(mounts("default", R"({"free": {}})", by_token), "is not the project's"));
  EXPECT_TRUE(fails_with(job_mounts("default", "free", by_token), "is not the project's"));
  for (const char* folder : {R"({"v": {"device": "/"}})", R"({"disk": {}})", R"({"disk": {"external": true}})"})
    EXPECT_TRUE(fails_with(mounts("t", folder, by_token), "folder of the node's"));
  EXPECT_TRUE(fails_with(job_mounts("t", "disk", by_token), "folder of the node's"));
}

TEST_F(Resolving, ATokenTakesNoNameFromTheAdministrator) {
  ok(apply(request("t", R"("networks": {"n": {"name": "edge"}, "x_n": {}},
                           "volumes": {"v": {"name": "media"}, "x_data": {}, "logs": {}})",
                   by_token)));
  ok(job_mounts("t", "cache", by_token));
  ok(job_mounts("default", "bare", by_token));
  EXPECT_TRUE(fails_with(joins("a", R"({"edge": {"external": true}})"), "does not exist"));
  EXPECT_TRUE(fails_with(mounts("a", R"({"bare": {"external": true}})"), "does not exist"));
  EXPECT_TRUE(fails_with(job_mounts("", "t_cache"), "a token of project t made it"));
  EXPECT_EQ(ok(joins("a", R"({"m": {"name": "t_x_n"}, "n": {"name": "edge"}})")), (Strings{"a/m", "a/n"}));
  EXPECT_EQ(ok(mounts("a", R"({"v": {"name": "media"}, "w": {"name": "t_cache"}})")),
            (Strings{"a/media", "a/t_cache"}));
  EXPECT_EQ(ok(mounts("t_x", R"({"data": {}})")), Strings{"t_x/data"});
  EXPECT_EQ(ok(mounts("b", R"({"t_x_data": {"external": true}})")), Strings{"t_x/data"});
  EXPECT_EQ(ok(policy::create_volume(catalog_, {}, "", {{"bare"}})).key(), "default/bare.2");
  EXPECT_EQ(ok(job_mounts("", "bare")), Strings{"default/bare.2"});

  EXPECT_EQ(ok(mounts("b", R"({"t_logs": {"external": true}})")), Strings{"t/logs"});
  EXPECT_EQ(warnings_, "volume t_logs: the one of that name was made by a token of project t");
}

}  // namespace
}  // namespace berth
