// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/container_config.hpp"
#include "plugins/docker/containers/container_state.hpp"
#include "plugins/docker/engine/frames.hpp"
#include "plugins/docker/engine/probe.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth::docker {
namespace {

/// Gives its data in pieces of random sizes.
class Chopped : public Reader {
 public:
  Chopped(std::string data, Dice& dice) : whole_(std::move(data)), dice_(dice) {}
  Result<size_t> read(std::span<char> buffer) override {
    return whole_.read(
        buffer.first(1 + dice_.below(std::min(buffer.size(), dice_.pick(std::array<size_t, 2>{9, 9000})))));
  }

 private:
  StringReader whole_;
  Dice& dice_;
};

std::string frame(uint32_t stream, std::string_view data) {
  std::string head(8, '\0');
  head[0] = static_cast<char>(stream);
  for (size_t i = 0; i < 4; ++i) head[7 - i] = static_cast<char>(data.size() >> (8 * i));
  return cat(head, data);
}

TEST(DockerFrames, ALogComesBackUnchangedHoweverItIsCut) {
  Dice dice;
  const Strings pieces{"a", " ", "\n", "\xff", std::string(1, '\0'), std::string(16383, 'x')};
  for (int round = 0; round < 300; ++round) {
    const LogFormat format{round % 2 == 0, round % 4 < 2};
    const bool terminal = format.terminal;
    const std::string written = dice.text(pieces, 12) + (format.drops_newlines ? "\n" : "");
    std::string sent;
    bool inside_line = false;
    for (std::string_view left = written; !left.empty();) {
      const size_t size = std::min({left.find('\n'), size_t{16383}, left.size() - 1}) + 1;
      const bool ends_line = left[size - 1] == '\n';
      const bool dropped = std::exchange(inside_line, !ends_line) && ends_line && format.drops_newlines;
      const std::string entry =
          cat("1970-01-01T00:00:01.", 100'000'000 + left.size(), "Z ", left.substr(0, size - (dropped ? 1 : 0)));
      const bool repeated = !terminal && ends_line && size < 16384 && dice.below(9) == 0;
      for (int i = 0; i <= int{repeated}; ++i) sent += terminal ? entry : frame(errors_stream, entry);
      left.remove_prefix(size);
    }
    Chopped source(sent, dice);
    std::string read;
    ok(read_log(source, format, [&](uint32_t stream, int64_t time_ns, std::string_view data) {
      EXPECT_EQ(stream, terminal ? output_stream : errors_stream);
      EXPECT_EQ(time_ns, 1'100'000'000 + written.size() - read.size());
      read += data;
      return Result<>();
    }));
    ASSERT_EQ(read, written);
  }
}

TEST(DockerFrames, WhatTheEngineReplaysAfterARotationIsPassedOnOnce) {
  const std::string full(16384, 'x');
  const std::vector<std::pair<int, std::string>> entries{{5, full}, {5, "a\n"}, {6, "b\n"},    {7, full},
                                                         {7, full}, {7, "c\n"}, {2, "clock\n"}};
  std::string sent;
  for (const int index : {0, 1, 2, 3, 1, 2, 3, 4, 5, 6})
    sent += frame(output_stream, cat("1970-01-01T00:00:0", entries[index].first, "Z ", entries[index].second));
  StringReader source(std::move(sent));
  std::string read;
  ok(read_log(source, {}, [&](uint32_t, int64_t, std::string_view data) {
    read += data;
    return Result<>();
  }));
  EXPECT_TRUE(read == cat(full, "a\nb\n", full, full, "c\nclock\n"));
}

TEST(DockerFrames, AnEngineErrorOrAShortFrameIsNotOutput) {
  const auto read = [](std::string data) {
    StringReader source(std::move(data));
    return read_frames(source, false, [](uint32_t, std::string_view) { return Result<>(); });
  };
  EXPECT_TRUE(fails_with(read(frame(1, "a") + frame(3, "it broke\n")), "the engine says: it broke"));
  EXPECT_TRUE(fails_with(read(frame(1, "abc").substr(0, 10)), "inside a frame"));
  EXPECT_TRUE(fails_with(read("plain text, with no frames"), "not in frames"));
}

TEST(DockerFrames, TimesKeepTheirNanosecondsAndZone) {
  EXPECT_EQ(parse_time_ns("1970-01-01T01:00:02.5+01:00"), 2'500'000'000);
  EXPECT_EQ(parse_time_ns("1970-01-02T00:00:00Z"), 86'400'000'000'000);
  for (const char* bad : {"0001-01-01T00:00:00Z", "", "1970-01-01T00:00:00", "9999-01-01T00:00:00Z"})
    EXPECT_FALSE(parse_time_ns(bad));
}

StartReports reported(std::string_view lines) { return StartReports::parse(cat("boot now\n", lines), "now"); }

ListedInstance described(std::string_view path, std::string_view state, const StartReports& reports) {
  return describe("a", ok(Json::parse(cat(R"({"Path": ")", path, R"(", "State": {)", state, "}}"))), reports);
}

TEST(DockerState, NeverStartedIsAFactOfItsOwnAndNoExitCode) {
  const std::string_view ended = R"("StartedAt": "2026-01-01T00:00:00Z", "ExitCode": 127)";
  EXPECT_TRUE(described("/.berth-init", ended, reported("executing\n")).exit->started);
  EXPECT_FALSE(described("/.berth-init", ended, reported("executing\nfailed 127 no\n")).exit->started);
  EXPECT_FALSE(described("/.berth-init", ended, reported("")).exit->started);
  EXPECT_TRUE(described("/.berth-init", ended, {}).exit->started);
  EXPECT_TRUE(described("sh", ended, reported("")).exit->started);
  EXPECT_FALSE(described("sh", R"("Error": "no such file", "ExitCode": 127)", reported("executing")).exit->started);
  EXPECT_EQ(described("sh", R"("Running": false)", {}).state, Phase::starting);
}

TEST(DockerState, WhatTheEngineGuessesAfterARebootIsUnknown) {
  const std::string_view found_dead = R"("StartedAt": "2026-01-01T00:00:00Z", "ExitCode": 255)";
  for (const char* earlier : {"boot then\nexecuting\n", ""}) {
    for (const std::string_view state : {found_dead, std::string_view(R"("Running": false)")}) {
      const ListedInstance instance = described("/.berth-init", state, StartReports::parse(earlier, "now"));
      EXPECT_TRUE(instance.exit && instance.exit->started && !instance.exit->code) << earlier << state;
    }
  }
  EXPECT_EQ(described("/.berth-init", found_dead, reported("executing\n")).exit->code, 255);
  EXPECT_EQ(described("/.berth-init", R"("Running": false)", reported("")).state, Phase::starting);
  const StartReports before = StartReports::parse("boot then\nexecuting\n", "now");
  EXPECT_EQ(described("/.berth-init", R"("StartedAt": "2026-01-01T00:00:00Z", "ExitCode": 3)", before).exit->code, 3);
  EXPECT_EQ(described("sh", found_dead, before).exit->code, 255);  // A remote engine's machine is another.
}

TEST(DockerState, SilenceFromAnEarlierBootDoesNotProveThatItNeverStarted) {
  const std::string_view ended = R"("StartedAt": "2026-01-01T00:00:00Z", "ExitCode": 0)";
  EXPECT_TRUE(described("/.berth-init", ended, StartReports::parse("boot then\n", "now")).exit->started);
}

TEST(DockerState, AnEarlierRunsExitIsNeverThisOnes) {
  const std::string follows = "follows 5 2026-01-01T00:00:00.5Z\n";
  const std::string_view earlier = R"("StartedAt": "2026-01-01T00:00:00.5Z", "ExitCode": 3, "Error": "stale")";
  const std::string_view own = R"("StartedAt": "2026-01-01T00:00:00.6Z", "ExitCode": 4)";
  EXPECT_EQ(reported(follows).earlier->log_end_ns, 5);
  for (const char* path : {"/.berth-init", "sh"}) {
    EXPECT_EQ(described(path, earlier, reported(follows)).state, Phase::starting);
    EXPECT_EQ(described(path, earlier, reported(follows + "executing\n")).state, Phase::starting);
    EXPECT_EQ(described(path, own, reported(follows + "executing\n")).exit->code, 4);
  }
  const ListedInstance cut_off =
      described("/.berth-init", earlier, StartReports::parse("boot then\n" + follows, "now"));
  EXPECT_TRUE(cut_off.exit && cut_off.exit->started && !cut_off.exit->code);
}

TEST(DockerState, ARefusalCountsOnlyIfTheEngineRecordedThatVeryOne) {
  const Json found = ok(Json::parse(R"({"State": {"ExitCode": 127, "Error": "no such file"}})"));
  EXPECT_EQ(code_of_refusal(found, invalid("no such file")), 127);
  EXPECT_EQ(code_of_refusal(found, fail(Status::failed, "no such file")), 125);
  EXPECT_EQ(code_of_refusal(found, fail(Status::timed_out, "it does not answer")), std::nullopt);
}

TEST(DockerOwner, ARootsContainerIsThatOfTheInstanceInItsName) {
  const Owner owner{"n"};
  const Json of_root = owner.labels({{root_label, "r"}});
  EXPECT_EQ(owner.instance_of(owner.labels({{instance_label, "a"}}), "/renamed"), "a");
  EXPECT_EQ(owner.instance_of(of_root, "/berth-n-b"), "b");
  for (const char* name : {"/berth-n-b.ended", "/berth-m-b", "/berth-n-", ""})
    EXPECT_EQ(owner.instance_of(of_root, name), "") << name;
  EXPECT_EQ(owner.instance_of(Owner{"m"}.labels({{root_label, "r"}}), "/berth-n-b"), "");
}

TEST(DockerConfig, SwapIsCountedWithMemoryAsTheEngineDoes) {
  StartRequest request;
  request.argv = {"true"};
  request.memory_bytes = 100;
  for (const auto& [swap, total] : std::map<int64_t, int64_t>{{0, 100}, {50, 150}, {-1, -1}}) {
    request.swap_bytes = swap;
    EXPECT_EQ(container_config({"n"}, request, {})["HostConfig"]["MemorySwap"].integer(), total);
  }
}

TEST(DockerState, TheAddressComesFromANetworkAndNotTheRetiredField) {
  const Json inspected = ok(Json::parse(
      R"({"State": {"Running": true}, "NetworkSettings": {"Networks": {"n": {"IPAddress": "192.0.2.4"}}}})"));
  EXPECT_EQ(describe("a", inspected, {}).address, "192.0.2.4");
}

TEST(DockerProbe, ClaimsOnlyKnownFeaturesAndOnlyLimitsThatTheEngineHas) {
  Json info = Json::object({{"OSType", "linux"}, {"MemoryLimit", true}, {"PidsLimit", false}});
  for (const bool local : {true, false}) {
    const Strings features = judge_engine(info, local).features;
    for (const std::string& feature : features) EXPECT_TRUE(contains(known_features(), feature)) << feature;
    EXPECT_TRUE(contains(features, "memory_bytes"));
    for (const char* lacking : {"pids_limit", "swap_bytes", "cpuset", "cpu_shares"})
      EXPECT_FALSE(contains(features, lacking)) << lacking;
    EXPECT_EQ(contains(features, "binds"), local);
  }
  info.put("SecurityOptions", to_json(Strings{"name=rootless"}));
  EXPECT_EQ(std::pair(judge_engine(info, true).ready, judge_engine(info, false).ready), std::pair(false, true));
}

}  // namespace
}  // namespace berth::docker
