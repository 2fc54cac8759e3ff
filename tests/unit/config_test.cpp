// SPDX-License-Identifier: Apache-2.0
#include "core/base/text_file.hpp"
#include "core/config/daemon/node_file.hpp"
#include "core/config/daemon/schema_reader.hpp"
#include "core/model/settings/docker_sockets.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

Result<NodeConfig> config(const std::string& text) {
  return config::read_node_config(BERTH_TRY(config::Yaml::parse(BERTH_TRY(normalise_text(text)), "f.yaml")),
                                  "/etc/berth");
}

TEST(NodeFile, NoComputeSectionDiffersFromAnEmptyOne) {
  EXPECT_FALSE(ok(config("")).compute);
  EXPECT_EQ(ok(config("compute: {}")).compute.value().subnet.text(), "10.77.0.0/20");
  EXPECT_TRUE(ok(config("compute:\n")).compute);
}

TEST(NodeFile, PathsAreRelativeToTheFile) { EXPECT_EQ(ok(config("data_dir: ../data/")).data_dir, "/etc/data"); }

TEST(NodeFile, TheSocketMayBeWrittenAsClientsNameIt) {
  EXPECT_EQ(ok(config("api: {socket: 'unix:///run/n.sock'}")).socket, "/run/n.sock");
}

TEST(NodeFile, DockersSocketIsBesideOursUnlessItIsNamedOrOff) {
  for (const auto& [api, path] : StringMap{
           {"{socket: /run/berth/berth.sock}", "/run/berth/docker.sock"},
           {"{docker_socket: d.sock}", "/etc/berth/d.sock"},
           {"{docker_socket: 'unix:///run/docker.sock'}", "/run/docker.sock"},
           {"{docker_socket: false}", ""},
           {"{socket: /run/berth.sock}", ""},
           {"{socket: /srv/docker.sock}", ""},
       }) {
    EXPECT_EQ(docker_socket_of(ok(config("api: " + api))), path) << api;
  }
  EXPECT_EQ(read_only_form_of("/run/berth/docker.sock"), "/run/berth/docker-read-only.sock");
  EXPECT_EQ(read_only_form_of("/run/api"), "/run/api-read-only.sock");
}

TEST(NodeFile, ALargeNumberWithNoUnitIsBytes) {
  EXPECT_EQ(ok(config("compute: {capacity: {memory: 1073741824}}")).compute->capacity.memory_bytes, 1 << 30);
}

TEST(NodeFile, EachMistakeHasItsLineColumnAndRemedy) {
  for (const auto& [text, message] : StringMap{
           {"compute:\n  alow: [a]", R"(f.yaml:2:3: unknown key "alow" (did you mean "allow"?))"},
           {"compute:\n  allow: a", "f.yaml:2:10: allow: expected a list"},
           {"compute: {subnet: 10.0.0.1/24}", "did you mean 10.0.0.0/24?"},
           {"compute: {subnet: 10.0.0.0/31}", "between /8 and /30"},
           {"compute: {backends: {a: {hosting: thread}}}", "is not one of daemon, process"},
           {"data_dir:\napi: {}", "f.yaml:1:1: data_dir: a value is missing"},
           {"data_dir: a\n\ndata_dir: b", R"(f.yaml:3:1: key "data_dir" is already set on line 1)"},
           {"images: {registries: {a: {mirrors: [host]}}}", "is not a URL"},
           {"api: {}\n---\napi: {}", "only one document"},
           {"data_dir: ~/berth", R"(f.yaml:1:11: data_dir: "~/berth": ~ and variables are not expanded)"},
           {"compute: {plugin_dirs: ['${HOME}/lib']}", "variables are not expanded"},
           {"api: {tls: {cert: 'file:///c.pem'}}", "is not a path on this machine"},
           {"api: {socket: 'tcp://127.0.0.1:1'}", "set api.listen"},
           {"api: {socket: /run/berth/}", "is a folder"},
           {"api: {docker_socket: true}", "give a path, or false"},
           {"api: {socket: /run/n.sock, docker_socket: /run/n.sock}", "docker_socket and socket must differ"},
           {"api: {socket: /run/d-read-only.sock, docker_socket: /run/d.sock}", "its read-only form"},
           {"compute: {capacity: {memory: 2048}}", "f.yaml:1:30: memory: 2048 with no unit is 2.0 KiB; add one"},
           {"images: {max_layer_size: 10}", "with no unit"},
           {"jobs: {untrusted: {disk: 512}}", "with no unit"},
           {"compute:\n\u00A0\u00A0dns: no", "no-break space"},
           {"api: [", "f.yaml:1:"},
           {"# caf\xE9", "line 1 is not UTF-8"},
           {"- a", "expected keys and values"},
       }) {
    EXPECT_TRUE(fails_with(config(text), message)) << text;
  }
}

TEST(NodeFile, ReadsTheSameHoweverItWasSaved) {
  const std::u16string wide = u"\uFEFFdata_dir: /d\u00E9\U0001F600\r\ncompute: {}\r\n";
  std::string little;
  std::string big;
  for (const char16_t unit : wide) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  for (const std::string& text : Strings{"\xEF\xBB\xBF"
                                         "data_dir: /dé😀\rcompute: {}\r",
                                         little, big, little.substr(2)}) {
    EXPECT_EQ(ok(config(text)).data_dir, "/dé😀");
    EXPECT_TRUE(ok(config(text)).compute);
  }
}

TEST(NodeFile, AnyTextGivesAConfigOrAnErrorWithItsFile) {
  Dice dice;
  const Strings pieces{"compute", "api", "backends", ": ", ":",  "\n", "  ", "- ",  "[",    "]", "{",  "}", "&a ",
                       "*a",      "<<",  ",",        "'",  "\"", "? ", "|",  "---", "!!x ", "1", "\t", "%"};
  for (int round = 0; round < 20'000; ++round) {
    const std::string text = dice.text(pieces, 12);
    const auto read = config(text);
    EXPECT_TRUE(read || read.error().message.starts_with("f.yaml:")) << text;
  }
}

TEST(Yaml, OwnKeysBeatMergedOnesAndEarlierMergesBeatLater) {
  const config::Yaml document =
      ok(config::Yaml::parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", "f"));
  EXPECT_EQ(ok(config::read_with_schema(*document.find("c"), Json::object())).text(), R"({"x":3,"y":1,"z":2})");
}

TEST(Yaml, AliasesCannotBlowUpOrLoop) {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int level = 1; level < 40; ++level)
    bomb += cat("a", level, ": &a", level, " [*a", level - 1, ", *a", level - 1, "]\n");
  EXPECT_TRUE(fails_with(config::Yaml::parse(bomb, "f"), "too large"));
  EXPECT_TRUE(fails_with(config::Yaml::parse("&a [*a]", "f"), "inside the value"));
  EXPECT_TRUE(fails_with(config::Yaml::parse(std::string(100'000, '['), "f"), "nested"));
}

TEST(Yaml, AnErrorNamesWhatPastingDidToTheFile) {
  EXPECT_TRUE(fails_with(config::Yaml::parse("name:\u00A0shop\n\n# Note\nservices: {}\n", "f"), "no-break space"));
  EXPECT_TRUE(fails_with(config::Yaml::parse("a:\n\tb: 1\n\tc: 2\n", "f"), "not tabs"));
  EXPECT_TRUE(fails_with(config::Yaml::parse("```yaml\na: 1\n```\n", "f"), "Markdown fence"));
}

Result<Json> settings(const std::string& text) {
  return config::read_with_schema(ok(config::Yaml::parse(text, "f")),
                                  ok(Json::parse(R"({"required": ["name"], "properties": {
      "name": {"type": "string"}, "on": {"type": "boolean"}, "sizes": {"items": {"type": "integer", "minimum": 1}}}})")));
}

TEST(Settings, TheSchemaDecidesEachScalarsType) {
  EXPECT_EQ(ok(settings("{name: 007, on: yes, sizes: ['3']}")).text(), R"({"name":"007","on":true,"sizes":[3]})");
}

TEST(Settings, ABrokenRuleIsReportedWhereItIsBroken) {
  EXPECT_TRUE(fails_with(settings("name: a\nsizes:\n  - 1\n  - 0"), "f:4:5: the value breaks the rule minimum: 1"));
  EXPECT_TRUE(fails_with(settings("nane: a"), R"(did you mean "name"?)"));
  EXPECT_TRUE(fails_with(settings("on: true"), R"(required: ["name"])"));
  EXPECT_TRUE(fails_with(config::read_with_schema(ok(config::Yaml::parse("a: 1", "f")), {}), "unknown key"));
}

}  // namespace
}  // namespace berth
