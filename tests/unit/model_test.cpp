// SPDX-License-Identifier: Apache-2.0
#include <csignal>

#include "core/model/back_off.hpp"
#include "core/model/job.hpp"
#include "core/model/syntax/image_name.hpp"
#include "core/model/syntax/names.hpp"
#include "core/model/syntax/units.hpp"
#include "core/network/address_pool.hpp"
#include "core/trust/keys.hpp"
#include "hosts/berth/front/run_flags.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

TEST(Identity, NoIdLooksLikeANumericAddress) {
  // One random id in two thousand would.
  for (int turn = 0; turn < 50'000; ++turn) ASSERT_NE(new_id().find_first_of("abcdef"), std::string::npos);
}

TEST(ImageName, TakesDockersDefaults) {
  const std::string digest = "sha256:" + std::string(64, 'a');
  for (const auto& [written, full] : StringMap{{"redis", "docker.io/library/redis:latest"},
                                               {"team/app:1", "docker.io/team/app:1"},
                                               {"index.docker.io/redis:7", "docker.io/library/redis:7"},
                                               {"localhost/app", "localhost/app:latest"},
                                               {"host:5000/a/b", "host:5000/a/b:latest"},
                                               {"app:5000", "docker.io/library/app:5000"},
                                               {"app:1@" + digest, "docker.io/library/app@" + digest}}) {
    EXPECT_EQ(ok(ImageName::parse(written)).full(), full);
  }
  for (const char* bad : {"", "Redis", "a//b", "a:", "../a", "a/../b", "a@sha256:12", "a b", "h.test?x/a"}) {
    EXPECT_TRUE(fails_with(ImageName::parse(bad), "is not an image name")) << bad;
  }
}

TEST(ImageName, WhateverParsesMeansTheSameInBothSpellings) {
  Dice dice;
  int parsed = 0;
  for (int round = 0; round < 20'000; ++round) {
    const auto name =
        ImageName::parse(dice.text({"a", "docker.io/", "library/", "localhost", "/", ":", ".", "1", "-"}, 6));
    if (!name) continue;
    ++parsed;
    EXPECT_EQ(ok(ImageName::parse(name->full())), *name) << name->full();
    EXPECT_EQ(ok(ImageName::parse(name->familiar())), *name) << name->full();
  }
  EXPECT_GT(parsed, 1000);
}

TEST(Units, ReadAsDockerWritesThem) {
  EXPECT_EQ(ok(parse_bytes("1.5G")), 3 << 29);
  EXPECT_EQ(ok(parse_bytes("64 MiB")), 64 << 20);
  EXPECT_EQ(ok(parse_duration_ms("1h30m")), 5'400'000);
  EXPECT_EQ(ok(parse_duration_ms("2.5")), 2500);
  EXPECT_EQ(ok(parse_cpu_millis(".25")), 250);
  EXPECT_EQ(ok(parse_signal("sigrtmin+3")), SIGRTMIN + 3);
  EXPECT_EQ(ok(parse_time_ms("10s", 50'000)), 40'000);
  EXPECT_EQ(ok(parse_time_ms("1970-01-01T01:00:02.5+01:00", 0)), 2500);
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
}

TEST(Units, NonsenseIsRefusedAndNothingOverflows) {
  for (const char* bad : {"", "-1", "m", "1e9", "1..2", "nan", "99999999999999999999999", "5 parsecs"}) {
    EXPECT_FALSE(parse_bytes(bad) || parse_duration_ms(bad) || parse_cpu_millis(bad) || parse_signal(bad)) << bad;
  }
  Dice dice;
  for (int round = 0; round < 10'000; ++round) {
    const std::string text = dice.text({"9", "99999", ".", "p", "h", "d", "s", "0"}, 6);
    EXPECT_GE(parse_bytes(text).value_or(0), 0) << text;
    EXPECT_GE(parse_duration_ms(text).value_or(0), 0) << text;
  }
}

Strings argv_of(std::optional<Strings> entrypoint, std::optional<Strings> command) {
  WorkloadSpec spec;
  spec.entrypoint = std::move(entrypoint);
  spec.command = std::move(command);
  return resolve_start(spec, {.entrypoint = {"entry"}, .command = {"cmd"}}, "id", "id", {}).value_or({}).argv;
}

TEST(Workload, AnEntrypointDropsTheImagesCommandAndUnsetIsNotEmpty) {
  EXPECT_EQ(argv_of({}, {}), (Strings{"entry", "cmd"}));
  EXPECT_EQ(argv_of({}, Strings{}), Strings{"entry"});
  EXPECT_EQ(argv_of(Strings{"new"}, {}), Strings{"new"});
  EXPECT_EQ(argv_of(Strings{}, Strings{"own"}), Strings{"own"});
  EXPECT_EQ(argv_of(Strings{}, {}), Strings{"cmd"});
}

TEST(Workload, TheSpecsVariablesBeatTheImagesWhichBeatTheDefaults) {
  WorkloadSpec spec;
  spec.env = {{"A", "spec"}};
  const ImageConfig image{.command = {"x"}, .env = {"A=image", "B=b=c", "PATH=/image"}};
  EXPECT_EQ(ok(resolve_start(spec, image, "id", "id", {"hostname"})).env,
            (Strings{"A=spec", "B=b=c", "HOSTNAME=id", "PATH=/image"}));
  EXPECT_EQ(features_needed(ok(resolve_start(spec, image, "id", "id", {}))), Strings{});
}

TEST(RunFlags, EachMistakeNamesItsFlagOrValue) {
  const auto with = [](RunFlags flags) {
    flags.image_and_command = {"image"};
    return job_spec_from(flags);
  };
  EXPECT_TRUE(fails_with(with({.memory = "lots"}), "--memory: \"lots\""));
  EXPECT_TRUE(fails_with(with({.memory = "64"}), "at least 4.0 MiB"));
  EXPECT_TRUE(fails_with(with({.working_dir = "src"}), "absolute"));
  EXPECT_TRUE(fails_with(with({.volumes = {"/a:/b:z"}}), "neither ro nor rw"));
  EXPECT_TRUE(fails_with(with({.volumes = {"/a:/x/.."}}), "on /"));
  EXPECT_TRUE(fails_with(with({.volumes = {"/a:/b/"}, .tmpfs = {"/b"}}), "two mounts"));
  EXPECT_TRUE(fails_with(with({.tmpfs = {"/b:huge"}}), "not a tmpfs option"));
  EXPECT_TRUE(fails_with(with({.env = {"=x"}}), "environment variable"));
}

Outcome outcome_of(const ExitRecord& exit, std::optional<Outcome> ending = {}) {
  return conclude({.ending = ending}, exit, {99}).outcome;
}

TEST(Job, IsJudgedByFactsAndNotByItsCode) {
  EXPECT_EQ(outcome_of({.code = 127}), Outcome::exited);
  EXPECT_EQ(outcome_of({.code = 137, .signal = 9}), Outcome::exited);
  EXPECT_EQ(outcome_of({.code = 137, .out_of_memory = true}), Outcome::oom_killed);
  EXPECT_EQ(outcome_of({.started = false, .code = 127}), Outcome::never_started);
  EXPECT_EQ(outcome_of({.code = 99}), Outcome::never_started);
  EXPECT_EQ(outcome_of({.code = 0}, Outcome::timed_out), Outcome::timed_out);
  EXPECT_EQ(outcome_of({}, Outcome::aborted), Outcome::unknown);
}

TEST(AddressPool, NeverGivesOutAHeldKeptLingeringOrSpecialAddress) {
  const Subnet subnet = ok(Subnet::parse("10.0.0.0/28"));
  const Address lingering = ok(Address::parse("10.0.0.5"));
  network::AddressPool pool;
  std::map<std::string, Address> held{{"old", ok(Address::parse("10.0.0.2"))}};
  pool.reserve("old", held["old"]);
  const Address kept = ok(Address::parse("10.0.0.9"));
  pool.keep(kept, "container");
  Dice dice;
  for (int round = 0; round < 5000; ++round) {
    const std::string id = cat(dice.below(24));
    if (held.erase(id) != 0) {
      pool.release(id);
      continue;
    }
    const auto leased = pool.next_free({subnet}, [&](Address address) { return address == lingering; });
    ASSERT_EQ(static_cast<bool>(leased), held.size() < 11);
    if (!leased) continue;
    EXPECT_TRUE(*leased > subnet.gateway() && leased->value < subnet.base.value + 15 && *leased != lingering &&
                *leased != kept);
    for (const auto& [other, address] : held) ASSERT_NE(address, *leased);
    pool.reserve(id, held[id] = *leased);
  }
}

TEST(BackOff, DoublesUpToItsLimitHoweverManyFailuresThereAre) {
  const BackOff pause{500, 30'000};
  EXPECT_EQ((std::array{pause.ms_after(-1), pause.ms_after(0), pause.ms_after(3), pause.ms_after(6),
                        pause.ms_after(INT_MAX)}),
            (std::array<int64_t, 5>{500, 500, 4000, 30'000, 30'000}));
}

}  // namespace
}  // namespace berth
