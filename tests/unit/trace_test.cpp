// SPDX-License-Identifier: Apache-2.0
#include "core/backends/trace.hpp"

#include <regex>

#include "internal/base64.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::backends {
namespace {

class AnsweringPlugin : public Plugin {
 public:
  explicit AnsweringPlugin(NamedCall answer) : answer_(std::move(answer)) {}
  Result<Json> call(const std::string& operation, const Json& request, const Deadline& deadline) override {
    return answer_(operation, request, deadline);
  }

 private:
  NamedCall answer_;
};

/// The lines of one operation, without their times. It sends `spawn` to a service, and then has this outcome.
Strings trace_of(const Json& request, const Json& spawn, const Result<Json>& outcome, bool enabled = true) {
  Strings lines;
  const CallTrace trace("mine", enabled, [&lines](const std::string& line) {
    lines.push_back(std::regex_replace(line, std::regex(R"(in \d+\.\d ms)"), "in T"));
  });
  const NamedCall services = trace.of_services([&spawn](auto&, const Json& got, auto&) -> Result<Json> {
    EXPECT_EQ(got.text(), spawn.text());
    return Json::object({{"pid", 7}});
  });
  const auto plugin = trace.of_operations(std::make_unique<AnsweringPlugin>([&](auto&, const Json& got, auto& until) {
    EXPECT_EQ(got.text(), request.text());
    EXPECT_EQ(ok(services("keeper.spawn", spawn, until))["pid"].integer(), 7);
    return outcome;
  }));
  const auto reply = plugin->call("start", request, {});
  EXPECT_EQ(reply ? reply->text() : reply.error().message, outcome ? outcome->text() : outcome.error().message);
  return lines;
}

TEST(CallTrace, HasALineForTheBeginningAndTheEndOfEachCall) {
  const Json request = Json::object({{"id", "a"}});
  EXPECT_EQ(trace_of(request, Json::object(), fail(Status::not_found, "no image")),
            (Strings{R"(backend mine: trace #1: operation start {"id":"a"})",
                     R"(backend mine: trace #2: service keeper.spawn {})",
                     R"(backend mine: trace #2: service keeper.spawn -> ok in T: {"pid":7})",
                     R"(backend mine: trace #1: operation start -> not_found in T: no image)"}));
  EXPECT_EQ(trace_of(request, request, request, false), Strings{});
}

TEST(CallTrace, HidesEnvironmentValuesFilesAndCredentials) {
  const Json request = ok(Json::parse(R"({"env": ["A=b=c", "odd"], "files": [{"target": "/k", "content_b64": "eA=="}],
      "credentials": {"username": "me", "password": "p"}, "options": {"env": {"B": "x=y"}}})"));
  const Strings lines = trace_of(request, Json::object(), ok(Json::parse(R"({"config": {"env": ["C=d"]}})")));
  EXPECT_TRUE(lines.front().ends_with(R"({"env":["A=***","***"],"files":[{"target":"/k","content_b64":"***"}],)"
                                      R"("credentials":{"username":"***","password":"***"},)"
                                      R"("options":{"env":{"B":"***"}}})"))
      << lines.front();
  EXPECT_TRUE(lines.back().ends_with(R"({"config":{"env":["C=***"]}})")) << lines.back();
}

TEST(CallTrace, HidesThemTooWhereTheBackendHasCopiedThem) {
  StartRequest request;
  request.env = {"PIN=12", "KEY=hunter\"two", "LONGER=hunter\"two-and-more", "STARS=*", "EMPTY="};
  request.files.push_back({.target = "/key", .content_b64 = base64_encode("in a file\n")});
  const SpawnRequest spawn{.id = "12",
                           .argv = {"tool", "--setenv", "PIN", "12", "PIN=12", "5120", "-khunter\"two-and-more",
                                    Json::object({{"KEY", "hunter\"two"}}).text()}};
  const Strings lines = trace_of(to_json(request), to_json(spawn), invalid("cannot read 'in a file'"));
  const Json shown = ok(Json::parse(lines.at(1).substr(lines.at(1).find('{'))));
  EXPECT_EQ(shown["id"].string(), "12");
  EXPECT_EQ(ok(from_json<Strings>(shown["argv"])),
            (Strings{"tool", "--setenv", "PIN", "***", "PIN=***", "5120", "-k***", R"({"KEY":"***"})"}));
  EXPECT_TRUE(lines.back().ends_with("invalid in T: cannot read '***'")) << lines.back();
}

TEST(CallTrace, CutsALongValueShort) {
  const Json request = Json::object({{"hosts_file", std::string(100'000, 'x')}});
  const std::string line = trace_of(request, Json::object(), Json::object()).front();
  EXPECT_LT(line.size(), 9000);
  EXPECT_TRUE(line.ends_with("x... (100017 bytes in all)"));
}

}  // namespace
}  // namespace berth::backends
