// SPDX-License-Identifier: Apache-2.0
// These run the real keeper, on the machine's own shell.
#include <csignal>
#include <thread>

#include "core/keeper/keepers.hpp"
#include "core/keeper/log_reader.hpp"
#include "core/keeper/log_writer.hpp"
#include "support/instance_folders.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

using namespace std::chrono_literals;

std::string read_log(keeper::LogReader& reader) {
  std::string text;
  while (const auto record = reader.next()) text += record->data;
  return text;
}

std::string read_log(const std::string& folder, const keeper::LogStart& start = {}) {
  keeper::LogReader reader(folder, start);
  return read_log(reader);
}

/// The keeper service of one daemon's lifetime.
class Daemon {
 public:
  explicit Daemon(const TemporaryFolder& folder)
      : keepers({BERTH_HELPERS "/berth-keeper", folder / "keepers", folder / "logs"}, loop_,
                [](const std::string&) {}) {
    ok(keepers.recover());
  }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon() {
    loop_.stop();
    thread_.join();
  }

  Result<SpawnReply> run(const SpawnRequest& request) {
    EXPECT_TRUE(ok(keepers.claim(request.id)).fresh);
    return keepers.spawn(request, Deadline::in(30s));
  }

  ExitRecord exit_of(const std::string& id) {
    for (;; std::this_thread::sleep_for(1ms)) {
      if (const auto exit = keepers.list({id}).instances.at(0).exit) return *exit;
    }
  }

 private:
  EventLoop loop_;
  std::thread thread_{[this] { loop_.run(); }};

 public:
  keeper::Keepers keepers;
};

TEST(Keeper, AnIdRunsAtMostOnceEvenAfterDestroyAndARestart) {
  const TemporaryFolder folder;
  {
    Daemon daemon(folder);
    ok(daemon.run({"a", {"true"}}));
    EXPECT_FALSE(ok(daemon.keepers.claim("a")).fresh);
    EXPECT_TRUE(fails_with(daemon.keepers.spawn({"a", {"true"}}, {}), "already"));
    for (const char* id : {"a", "a", "never-claimed"}) ok(daemon.keepers.destroy(id, {}));
    EXPECT_TRUE(daemon.keepers.list({}).instances.empty());
  }
  Daemon next(folder);
  for (const char* id : {"a", "never-claimed"}) EXPECT_FALSE(ok(next.keepers.claim(id)).fresh);
  EXPECT_TRUE(fails_with(next.keepers.claim("../a"), "not an instance id"));
}

TEST(Keeper, TellsAnExitCodeFromASignalAndFromNeverStarting) {
  const TemporaryFolder folder;
  Daemon daemon(folder);
  ok(daemon.run({"code", {"sh", "-c", "exit 127"}}));
  ok(daemon.run({"signal", {"sleep", "60"}}));
  ok(daemon.keepers.stop({"signal", SIGTERM}, {}));
  EXPECT_TRUE(fails_with(daemon.run({"missing", {"no-such-program"}}), "no such command"));
  EXPECT_TRUE(daemon.exit_of("code").started && daemon.exit_of("code").code == 127);
  EXPECT_TRUE(daemon.exit_of("signal").signal == SIGTERM && daemon.exit_of("signal").code == 143);
  EXPECT_TRUE(!daemon.exit_of("missing").started && daemon.exit_of("missing").code == 127);
}

TEST(Keeper, AClaimThatIsStoppedCanNoLongerStart) {
  const TemporaryFolder folder;
  Daemon daemon(folder);
  ok(daemon.keepers.claim("a"));
  ok(daemon.keepers.stop({"a", SIGKILL}, {}));
  EXPECT_FALSE(daemon.keepers.spawn({"a", {"true"}}, {}));
  EXPECT_FALSE(daemon.exit_of("a").started);
}

TEST(Keeper, OutlivesItsDaemonAndTakesNewStreams) {
  const TemporaryFolder folder;
  ok(Daemon(folder).run({.id = "a", .argv = {"sh", "-c", "read line; echo got $line; exit 3"}, .open_stdin = true}));
  Daemon next(folder);
  Pipe input = ok(make_pipe());
  Pipe output = ok(make_pipe());
  ok(next.keepers.attach({"a", {std::move(input.read), std::move(output.write)}}, {}));
  ok(write_all(input.write.get(), "it\n"));
  EXPECT_EQ(ok(read_all(output.read.get(), 100)), "got it\n");
  EXPECT_EQ(next.exit_of("a").code, 3);
  EXPECT_EQ(read_log(folder / "logs/a"), "got it\n");
}

/// An exec of a script that first prints its keeper's pid.
struct Exec {
  Pipe input = ok(make_pipe());
  Pipe output = ok(make_pipe());
  SocketPair control = ok(make_socket_pair(SOCK_SEQPACKET));
  std::string said;

  Exec(Daemon& daemon, const std::string& script, const Strings& env = {}) {
    const Streams streams{
        .input = std::move(input.read), .output = std::move(output.write), .control = std::move(control.far)};
    ok(daemon.keepers.exec(
        {.id = "a", .argv = {"sh", "-c", "echo $PPID; " + script}, .env = env, .streams = streams, .open_stdin = true},
        Deadline::in(30s)));
  }

  /// Returns the keeper's pid, once that waits for an order or has gone.
  pid_t finish() {
    input.write.reset();
    const std::string text = ok(read_all(output.read.get(), 1000));
    const auto [pid, rest] = cut(text, '\n');
    said = rest.value_or("");
    ok(read_all(control.near.get(), 1000));
    while (read_file(cat("/proc/", pid, "/stat")).value_or(") S").find(") S") == std::string::npos)
      std::this_thread::sleep_for(1ms);
    return parse_integer<pid_t>(pid).value_or(0);
  }
};

void await_end_of(pid_t pid) {
  if (const Fd process = open_pidfd(pid)) ok(Deadline::in(30s).wait(process.get()));
}

TEST(Keeper, ServesOneExecAfterAnotherAndPassesNothingOn) {
  const TemporaryFolder folder;
  Daemon daemon(folder);
  const std::string script = "echo $SECRET; ls /proc/self/fd";
  Exec first(daemon, script, {"SECRET=first"});
  const pid_t keeper = first.finish();
  Exec second(daemon, script);
  EXPECT_EQ(second.finish(), keeper);
  EXPECT_EQ(first.said, "first" + second.said);
}

TEST(Keeper, AnExecWaitsForNoKeeperThatIsBusyOrDeadAndOnlyOneStays) {
  const TemporaryFolder folder;
  Daemon daemon(folder);
  Exec busy(daemon, "cat");
  const pid_t killed = Exec(daemon, "true").finish();
  await_end_of(busy.finish());
  ASSERT_GT(killed, 0);
  ASSERT_EQ(::kill(killed, SIGKILL), 0);
  await_end_of(killed);
  Exec next(daemon, "echo ran");
  EXPECT_NE(next.finish(), killed);
  EXPECT_EQ(next.said, "ran\n");
}

TEST(Log, AFollowerMissesNothingAcrossRotation) {
  const TemporaryFolder folder;
  keeper::LogWriter writer(folder / "log", {.file_bytes = 200, .files = 3});
  keeper::LogReader follower(folder / "log", {});
  Dice dice;
  std::string written;
  std::string followed;
  for (int round = 0; round < 500; ++round) {
    const std::string data = "x" + dice.text({"line", "\n", std::string(1, '\0'), "\xFF"}, 30);
    ok(writer.append(keeper::LogStream::output, data));
    written += data;
    if (round % 3 == 0) followed += read_log(follower);
  }
  EXPECT_EQ(followed + read_log(follower), written);
  EXPECT_EQ(ok(list_folder(folder / "log")).size(), 3);
  EXPECT_EQ(read_log(folder / "log", {.output_offset = std::ssize(written) - 7}), written.substr(written.size() - 7));
}

TEST(Log, TailCountsLinesAndNotRecords) {
  const TemporaryFolder folder;
  keeper::LogWriter writer(folder / "log", {});
  for (const char* piece : {"1\n2", "2\n3\n", "4"}) ok(writer.append(keeper::LogStream::output, piece));
  EXPECT_EQ(read_log(folder / "log", {.tail_lines = 3}), "22\n3\n4");
  EXPECT_EQ(read_log(folder / "log", {.tail_lines = 0}), "");
  EXPECT_EQ(read_log(folder / "log", {.tail_lines = 99}), "1\n22\n3\n4");
  EXPECT_EQ(read_log(folder / "log", {.since_ms = INT64_MAX}), "");
}

TEST(InstanceFolders, TombstonesAreBoundedButKeepAnIdWhoseStartMayStillCome) {
  const TemporaryFolder folder;
  for (int life = 0; life < 2; ++life) {
    InstanceFolders instances(folder / "instances");
    ok(instances.open());
    if (life == 0) ok(instances.remove("early"));
    for (int number = 0; number < 700; ++number) {
      ASSERT_TRUE(ok(instances.claim(cat(life, '-', number))));
      ok(instances.remove(cat(life, '-', number)));
    }
    EXPECT_EQ(ok(list_folder(folder / "instances/spent")).size(), 501);
    EXPECT_FALSE(ok(instances.claim("early")));
    EXPECT_FALSE(ok(instances.claim(cat(life, "-200"))));
  }
}

}  // namespace
}  // namespace berth
