// SPDX-License-Identifier: Apache-2.0
#include "core/config/compose/compose.hpp"
#include "core/model/syntax/platform.hpp"
#include "core/model/syntax/short_syntax.hpp"
#include "internal/base64.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

class Compose : public testing::Test {
 protected:
  /// The project shop, whose service a has these keys, beside a plain service b.
  Result<config::RunnableProject> project(const std::string& keys, const std::string& sections = "") {
    write("compose.yaml", cat("services:\n  a: {image: i, ", keys, "}\n  b: {image: i}\n", sections));
    return config::runnable(BERTH_TRY(config::load_compose({.folder = folder / ".", .project = "shop"})));
  }
  ServiceSpec spec(const std::string& keys, const std::string& sections = "") {
    return ok(project(keys, sections)).spec.services.at("a");
  }
  /// The fields in which the service differs from a plain one.
  std::string changes(const std::string& keys, const std::string& sections = "") {
    const ProjectSpec both = ok(project(keys, sections)).spec;
    const Json plain = to_json(both.services.at("b"));
    const Json own = to_json(both.services.at("a"));
    Strings found;
    for (const Json& field : own) {
      if (field.key() != "place" && field.text() != plain[field.key()].text())
        found.push_back(cat(field.key(), '=', field.text()));
    }
    std::sort(found.begin(), found.end());
    std::string text = join(found, " ");
    std::erase(text, '"');
    return text;
  }
  void write(const std::string& name, const std::string& text) {
    ASSERT_TRUE(make_folders(parent_of(folder / name)) && write_file(folder / name, text));
  }

  TemporaryFolder folder;
};

TEST_F(Compose, EachKeySetsItsFieldsAndNoOthers) {
  for (const auto& [keys, fields] : StringMap{
           {"init: true", "init=true"},
           {"init: false", "no_init=true"},
           {"security_opt: [no-new-privileges]", "no_new_privileges=true"},
           {"security_opt: ['no-new-privileges=false']", "new_privileges=true"},
           {"restart: always", "restart={when:always,at_boot:true}"},
           {"restart: unless-stopped", "restart={when:always}"},
           {"restart: 'on-failure:3'", "restart={when:on-failure,max_attempts:3}"},
           {"restart: 'no', deploy: {restart_policy: {condition: any}}", "restart={when:always,at_boot:true}"},
           {"restart: always, deploy: {restart_policy: {condition: unless-stopped}}", "restart={when:always}"},
           {"deploy: {update_config: {order: start-first, delay: 2s}}", "start_first=true update_delay_ms=2000"},
           {"deploy: {update_config: {order: stop-first}}", "stop_first=true"},
           {"environment: [B, A, C=]", "env={C:} unset_env=[A,B]"},
           {"x-berth: {traffic: healthy, host_access: true}", "host_access=true traffic=healthy"},
           {"pid: host, ipc: host, uts: host", "ipc_host=true pid_host=true uts_host=true"},
           {"network_mode: bridge", "networks={bridge:{external:true}}"},
           {"cpuset: '0-1,3', cpu_shares: 512, oom_score_adj: -5", "cpu_shares=512 cpuset=0-1,3 oom_score_adj=-5"},
           {"device_cgroup_rules: ['c 189:* rmw']", "device_rules=[c 189:* rmw]"},
           {"cpu_shares: 1", "cpu_shares=2"},
           {"cpu_quota: 50000", "cpu_millis=500"},
           {"cpu_quota: 50000, cpu_period: 25000", "cpu_millis=2000"},
           {"memswap_limit: 8m, mem_limit: 8m", "memory_bytes=8388608 no_swap=true"},
           {"memswap_limit: 24m, mem_limit: 8m", "memory_bytes=8388608 swap_bytes=16777216"},
           {"memswap_limit: -1, deploy: {resources: {limits: {memory: 8m}}}", "memory_bytes=8388608 swap_bytes=-1"},
           {"group_add: [44, video], domainname: lan", "domain_name=lan group_add=[44,video]"},
           {"dns_search: lan, dns_opt: ['ndots:2']", "dns_options=[ndots:2] dns_search=[lan]"},
           {"extra_hosts: ['h:host-gateway', 'h=192.0.2.1,192.0.2.2']",
            "extra_hosts={h:host-gateway 192.0.2.1 192.0.2.2}"},
           {"logging: {driver: none}", "no_log=true"},
           {"logging: {driver: journald, options: {tag: shop}}", "journal_tag=shop"},
           {"security_opt: ['apparmor=a=b']", "apparmor_profile=a=b"},
           {"volumes: ['/s:/t:ro,rslave']", "read_only_binds=[{source:/s,target:/t,create:true,propagation:rslave}]"},
           {"volumes: ['/s:/t', '/u:/t/:shared']", "binds=[{source:/u,target:/t,create:true,propagation:rshared}]"},
           {"tmpfs: '/t:ro,size=10%,noatime,rw'", "tmpfs=[{target:/t,percent:10,flags:[noatime]}]"},
           {"volumes: [{type: tmpfs, target: /t, read_only: true}]", "tmpfs=[{target:/t,flags:[ro]}]"},
           {"post_start: [{command: x y, user: u, environment: [A=1]}], pre_stop: [{command: [z], working_dir: /w}]",
            "post_start=[{command:[x,y],user:u,env:{A:1}}] pre_stop=[{command:[z],working_dir:/w}]"},
           // These ask for what berth does anyway.
           {"mem_limit: -1, memswap_limit: -1, mem_reservation: -1, cpu_quota: -1, cpus: 0, mem_swappiness: 0", ""},
           {"ipc: shareable, userns_mode: host, deploy: {labels: [a=b], mode: replicated}, oom_kill_disable: false",
            ""},
       }) {
    EXPECT_EQ(changes(keys), fields) << keys;
  }
}

TEST_F(Compose, AServiceDependsOnThoseThatItSharesWith) {
  for (const char* other : {"service:b", "container:shop-b-1"}) {
    const ServiceSpec shared = spec(cat("network_mode: '", other, "', pid: '", other, "', ipc: '", other, "'"));
    EXPECT_EQ(shared.network_service + shared.pid_service + shared.ipc_service, "bbb");
    EXPECT_TRUE(shared.networks.empty());
    EXPECT_TRUE(shared.depends_on.at("b").restart);
  }
  const ServiceSpec borrower =
      spec("volumes_from: ['b:ro', 'container:store']", "  c: {image: i, container_name: store}");
  EXPECT_EQ(to_json(borrower)["volumes_from"].text(), R"([{"service":"b","read_only":true},{"service":"c"}])");
  EXPECT_FALSE(borrower.depends_on.at("b").restart || borrower.depends_on.at("c").restart);
}

TEST_F(Compose, ServicesNameNetworksAndVolumesByKeyAndTheProjectDeclaresThem) {
  const ProjectSpec read =
      ok(project(
             "networks: [front, back], volumes: ['own:/a', 'disk:/b', {type: volume, source: theirs, target: /c, "
             "volume: {subpath: s}}]",
             "networks: {front: {name: edge, external: true}, back: {internal: true, labels: [k=v]}, unused: }\n"
             "volumes: {own: , theirs: {name: media}, disk: {driver_opts: {type: none, o: 'bind,ro', device: /d}}}"))
          .spec;
  const ServiceSpec& a = read.services.at("a");
  EXPECT_EQ(to_json(a)["networks"].text(), R"({"back":{"internal":true},"front":{}})");
  EXPECT_EQ(cat(a.volumes[2].name, '/', a.volumes[2].subpath), "theirs/s");
  EXPECT_EQ(read.networks.size(), 3U);
  EXPECT_TRUE(read.networks.at("front").external && read.networks.at("back").internal);
  EXPECT_EQ(read.networks.at("front").name + read.networks.at("back").name, "edge");
  EXPECT_EQ(read.networks.at("back").labels.at("k"), "v");
  EXPECT_EQ(read.volumes.at("own").name + read.volumes.at("theirs").name, "media");
  EXPECT_EQ(read.volumes.at("disk").device, "/d");
  EXPECT_TRUE(read.volumes.at("disk").read_only);
}

TEST_F(Compose, ASecretKeepsItsFilesPathAndAFolderIsBound) {
  write("key", "hush");
  write("part/.env", "TOKEN=own");
  write("part/x.yaml", "secrets: {t: {environment: TOKEN}}");
  const ServiceSpec a = spec("secrets: [s, t], configs: [c]",
                             "include: [part/x.yaml]\nsecrets: {s: {file: key}}\nconfigs: {c: {file: part}}");
  EXPECT_EQ(a.file_sources, (StringMap{{"/run/secrets/s", ok(real_path(folder / "key"))}}));
  EXPECT_EQ(ok(base64_decode(a.files.at(0).content_b64)) + a.files[0].source, "hush");
  EXPECT_EQ(ok(base64_decode(a.files.at(1).content_b64)), "own");
  EXPECT_EQ(a.read_only_binds.at(0).target, "/c");
}

TEST_F(Compose, PortsThatDockerWouldNotPublishAreDroppedWithAWarning) {
  for (const char* keys : {"network_mode: host", "network_mode: none", "networks: [inner]"}) {
    const config::RunnableProject read =
        ok(project(cat("ports: ['8080:80'], ", keys), "networks: {inner: {internal: true}}"));
    EXPECT_TRUE(read.spec.services.at("a").ports.empty()) << keys;
    EXPECT_NE(read.warnings.at(0).find("compose.yaml:2:17: service \"a\": ports: "), std::string::npos);
  }
  EXPECT_EQ(spec("ports: ['80:80', '0.0.0.0:80:80/tcp', {target: 80, published: 80}]").ports.size(), 1U);
}

TEST_F(Compose, EachRefusalHasItsPlaceAndCause) {
  for (const auto& [keys, message] : StringMap{
           {"pid: 'container:other'", "this project has no container \"other\""},
           {"network_mode: hots", "use host, none, bridge or service:NAME"},
           {"network_mode: 'service:b', ports: [80]", "so set ports on that service"},
           {"ipc: none", "\"none\" is not supported"},
           {"uts: host, hostname: h", "cannot be combined with hostname"},
           {"volumes_from: ['b:z']", "is not SERVICE, SERVICE:ro"},
           {"cpuset: 2-1", "is not a cpuset"},
           {"cpus: 1, cpu_quota: 5000", "cannot be combined with cpus"},
           {"cpu_period: 5", "microseconds"},
           {"memswap_limit: 1g", "needs a mem_limit"},
           {"oom_score_adj: 1001", "not between -1000 and 1000"},
           {R"(dns_search: "a\nnameserver 10.0.0.1")", "is not a name for a search domain"},
           {R"(dns_opt: ["a\nb"])", "is not a resolver's option"},
           {"dns: '::g'", "is not an IP address"},
           {"tmpfs: '/t:size=101%'", "from 1% to 100%"},
           {"volumes: [{type: volume, target: /t, volume: {subpath: a/../..}}]", "stays inside the volume"},
           {"post_start: [{command: x, privileged: true}]", "privileged: berth does not support this"},
           {"pre_stop: [{command: []}]", "a hook needs a command"},
           {"deploy: {x-berth: {node: n}}", "this key belongs directly under a service"},
           {"models: {m: }", "models: berth does not support this"},
           {"pull_policy: daily", "use missing or always or never"},
       }) {
    const auto read = project(keys);
    EXPECT_TRUE(fails_with(read, message)) << keys;
    EXPECT_TRUE(fails_with(read, "compose.yaml:2:")) << keys;
  }
  EXPECT_TRUE(fails_with(project("volumes: ['v:/v']", "volumes: {v: {driver_opts: {type: nfs, device: ':/x'}}}"),
                         "compose.yaml:4:15: volume \"v\": driver_opts: berth mounts no \"nfs\" volume"));
}

TEST_F(Compose, AnyValueGivesAValidSpecOrErrorsThatEachNameTheFile) {
  Dice dice;
  const Strings keys = words(
      "network_mode pid ipc volumes_from cpuset cpu_quota cpu_period cpu_shares memswap_limit mem_limit tmpfs ports "
      "volumes extra_hosts dns dns_search dns_opt group_add post_start logging restart command environment extends");
  const Strings pieces{"b", "service:", "host", ":",     "/t", "-",  "1", "9000",
                       "m", ",",        "%",    "size=", "=",  "ro", "$", "\\n"};
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    const std::string value = cat('"', dice.text(pieces, 3), '"');
    const std::string text =
        cat(dice.pick(keys), ": ", dice.pick(Strings{value, cat('[', value, ']'), cat("[{command: ", value, "}]")}));
    const auto read = project(text);
    accepted += read ? 1 : 0;
    EXPECT_TRUE(!read || validate("a", read->spec.services.at("a"))) << text;
    for (const std::string& line : split(read ? "" : read.error().message, '\n')) {
      EXPECT_NE(line.find("compose.yaml:"), std::string::npos) << text << '\n' << line;
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(ShortSyntax, ATmpfsFlagFollowsItsLastMention) {
  Dice dice;
  for (int round = 0; round < 2000; ++round) {
    const std::string options = dice.text({",ro", ",rw", ",suid", ",nosuid", ",size=5%", ",size=1m"}, 6);
    const Tmpfs tmpfs = ok(parse_tmpfs("/t:defaults" + options));
    const auto later = [&options](const char* on, const char* off) {
      return options.rfind(on) + 1 > options.rfind(off) + 1;
    };
    EXPECT_EQ(std::count(tmpfs.flags.begin(), tmpfs.flags.end(), "ro"), later(",ro", ",rw") ? 1 : 0) << options;
    EXPECT_EQ(contains(tmpfs.flags, "suid"), later(",suid", ",nosuid")) << options;
    EXPECT_EQ(tmpfs.percent != 0, later("5%", "1m")) << options;
    EXPECT_EQ(tmpfs.bytes != 0, later("1m", "5%")) << options;
  }
}

TEST(ShortSyntax, APlatformHasOneSpelling) {
  for (const auto& [written, usual] : StringMap{{"linux/x86_64", "linux/amd64"},
                                                {"Linux/AMD64/v2", "linux/amd64/v2"},
                                                {"aarch64", "linux/arm64"},
                                                {"linux/armhf", "linux/arm/v7"},
                                                {"linux", "linux"},
                                                {"wasi/wasm32", "wasip1/wasm"},
                                                {"wasm", "wasip1/wasm"},
                                                {"wasip2", "wasip2/wasm"},
                                                {"", ""}}) {
    EXPECT_EQ(normalise_platform(written), usual);
  }
}

}  // namespace
}  // namespace berth
