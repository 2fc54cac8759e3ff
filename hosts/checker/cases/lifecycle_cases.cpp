// SPDX-License-Identifier: Apache-2.0
// The five required operations.
#include <future>

#include "hosts/checker/cases/cases.hpp"
#include "support/launch.hpp"

namespace berth::checker {
namespace {

using namespace std::chrono_literals;

Result<> replies(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"exit 0"}));
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_exit());
  BERTH_TRY(expect(instance.exit.started, "the workload never started: ", instance.exit.message));
  BERTH_TRY(rig.call(operations::list, {}));
  return instance.destroy();
}

Result<> arguments(Rig& rig) {
  const std::string awkward = R"(two  spaces 'a' "b" $HOME * \n é)";
  Instance instance = BERTH_TRY(Instance::of(rig, {"echo " + awkward, "env GIVEN", "complain to stderr", "input"}));
  instance.request.env.push_back("GIVEN=a=" + awkward);
  BERTH_TRY(instance.start());
  BERTH_TRY(instance.await_exit());
  BERTH_TRY(BERTH_TRY(instance.await_answers()).are({awkward, "a=" + awkward, "", ""}));
  const std::string errors = BERTH_TRY(instance.output()).errors;
  return expect(errors == "to stderr\n", "the workload's standard error came out as ", quote(errors));
}

bool image_has(Rig& rig, const std::string& path) {
  if (rig.backend.has_built_in_image) return true;
  const auto image = rig.test_host.images().find(workload_name);
  const std::string copy = cat(rig.backend.folder, "/image-", rig.backend.round);
  return image && make_folders(copy) && rig.test_host.images().copy(image->first.digest, copy) && exists(copy + path);
}

Result<> private_root(Rig& rig) {
  const Strings steps{"read /seeded/file", cat("write /seeded/file changed in round ", rig.backend.round)};
  const Answers first = BERTH_TRY(run_inside(rig, steps));
  if (!first.worked(0) && !image_has(rig, "/seeded/file")) return skip("the image has no /seeded/file");
  return expect_inside(rig, {"read /seeded/file"}, {BERTH_TRY(first.value(0))});
}

Result<> exit_codes(Rig& rig) {
  for (const int code : {0, 1, exit_launch_failed, exit_no_such_command, 137, 255}) {
    if (contains(rig.backend.description.manifest.never_started_codes, code)) continue;
    Instance instance = BERTH_TRY(Instance::of(rig, {cat("exit ", code)}));
    BERTH_TRY(instance.start());
    BERTH_TRY(instance.await_code(code));
    BERTH_TRY(expect(instance.exit.signal == 0 && !instance.exit.out_of_memory,
                     "the workload exited by itself with code ", code, ", and its exit record is ",
                     describe(instance.exit)));
    BERTH_TRY(instance.destroy());
  }
  return {};
}

Result<> missing_command(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {}));
  instance.request.argv = {"/no/such/program"};
  if (!instance.start() && !BERTH_TRY(instance.look())) return {};
  const ExitRecord exit = BERTH_TRY(instance.await_exit());
  return expect(!exit.started || exit.code == exit_no_such_command ||
                    contains(rig.backend.description.manifest.never_started_codes, exit.code),
                "the workload's program does not exist, and its exit record is ", describe(exit));
}

Result<> ended_by(Instance& instance, int signal) {
  BERTH_TRY(instance.await_code(128 + signal));
  return expect((instance.exit.signal == 0 || instance.exit.signal == signal) && !instance.exit.out_of_memory,
                "signal ", signal, " ended the workload, and its exit record is ", describe(instance.exit));
}

Result<> abort_or_crash(Rig& rig) {
  Instance aborted = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(aborted.stop(SIGKILL));
  BERTH_TRY(ended_by(aborted, SIGKILL));
  Instance crashed = BERTH_TRY(Instance::of(rig, {"crash"}));
  BERTH_TRY(crashed.start());
  return ended_by(crashed, SIGSEGV);
}

/// One that was built for another system, such as WASI, has no handlers.
bool is_for_linux(Rig& rig) {
  if (rig.backend.has_built_in_image) return true;
  const auto answers = run_inside(rig, {"self pid"});
  return answers || answers.error().system_code != missing_step_code;
}

Result<> signals(Rig& rig) {
  const bool has_handlers = is_for_linux(rig);
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(instance.output());  // Only its answer shows that its handler is in place.
  BERTH_TRY(instance.stop(has_handlers ? SIGUSR1 : SIGTERM));
  if (has_handlers) return instance.await_code(64 + SIGUSR1).within("on SIGUSR1");
  if (BERTH_TRY(instance.await_exit()).code == 64 + SIGTERM) return {};
  return ended_by(instance, SIGTERM).within("on SIGTERM");
}

Result<> has_an_init(Rig& rig) {
  const auto stay = [](StartRequest& request) { request.argv.emplace_back("sleep 3600000"); };
  Instance instance = BERTH_TRY(Instance::running(rig, {"self pid"}, stay));
  BERTH_TRY(expect(BERTH_TRY(BERTH_TRY(instance.await_answers()).number(0)) != 1,
                   "the workload is PID 1 though the request has no no_init, so the kernel drops the signals for "
                   "which it has no handler"));
  BERTH_TRY(instance.stop(SIGTERM));
  return ended_by(instance, SIGTERM).within("on SIGTERM, for which it has no handler");
}

Result<> instant_exit(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"exit 3"}));
  BERTH_TRY(instance.start());
  for (int look = 0; look < 3; ++look) BERTH_TRY(instance.await_code(3));
  const auto all = BERTH_TRY(rig.call(operations::list, {})).instances;
  BERTH_TRY(expect(std::ranges::count(all, instance.request.id, &ListedInstance::id) > 0,
                   "a listing of every instance lacks one that has exited"));
  BERTH_TRY(instance.destroy());
  return expect(!BERTH_TRY(instance.look()), "the instance is still listed after destroy");
}

/// A start of an id that has a tombstone may succeed or be refused, as long as nothing runs.
Result<> never_runs_again(Instance& instance, std::string_view when) {
  (void)instance.start();
  const auto listed = BERTH_TRY(instance.look());
  return expect((!listed || listed->exit) && processes_of(instance.request.id).empty(),
                "the workload ran again when started ", when);
}

Result<> repeated_start(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  const size_t processes = processes_of(instance.request.id).size();
  BERTH_TRY(instance.start().within("a second time"));
  BERTH_TRY(expect(processes_of(instance.request.id).size() <= processes, "the workload ran again when started twice"));
  BERTH_TRY(instance.stop(SIGKILL));
  BERTH_TRY(instance.await_exit());
  if (const auto said = instance.output())
    BERTH_TRY(expect(split(said->output, '\n').size() <= 2, "the workload ran again when started twice"));
  (void)eventually(Deadline::in(2s), "", [&] { return processes_of(instance.request.id).empty(); });
  BERTH_TRY(never_runs_again(instance, "after its exit"));
  BERTH_TRY(instance.destroy());
  BERTH_TRY(never_runs_again(instance, "after destroy"));

  Instance late = BERTH_TRY(Instance::of(rig, {"wait"}));
  BERTH_TRY(late.destroy());
  return never_runs_again(late, "after a destroy that came first");
}

Result<> repeated_ends(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(instance.stop(SIGKILL));
  const std::string first = describe(BERTH_TRY(instance.await_exit()));
  BERTH_TRY(instance.stop(SIGTERM).within("after its exit"));
  const std::string second = describe(BERTH_TRY(instance.await_exit()));
  BERTH_TRY(expect(first == second, "a second stop changed its exit record from ", first, " to ", second));
  BERTH_TRY(instance.destroy());
  BERTH_TRY(instance.destroy().within("a second time"));
  return BERTH_TRY(Instance::of(rig, {})).destroy().within("for an id that was never started");
}

/// A node gives up on a start, kills whatever came of it, and then destroys it.
Result<> cancel_after(Rig& rig, Instance instance, Deadline::Clock::duration delay) {
  const Flag cancel = BERTH_TRY(Flag::create());
  auto starting =
      std::async(std::launch::async, [&] { return instance.start(Deadline::in(rig.backend.timeout, cancel.fd())); });
  starting.wait_for(delay);
  cancel.raise();
  const auto allowed = std::max(rig.backend.timeout / 10, 2s);
  const bool heeded = starting.wait_for(allowed) == std::future_status::ready;
  starting.wait();
  BERTH_TRY(expect(heeded, "start went on for more than ", allowed.count(), " s after it was cancelled"));
  if (BERTH_TRY(instance.look())) {
    BERTH_TRY(instance.stop(SIGKILL).within("after a cancelled start"));
    BERTH_TRY(instance.await_exit().within("after a cancelled start and SIGKILL"));
  }
  BERTH_TRY(instance.destroy().within("after a cancelled start"));
  return eventually(Deadline::in(allowed), "a cancelled start left a process that destroy did not end",
                    [&] { return processes_of(instance.request.id).empty(); });
}

Result<> cancel_during_start(Rig& rig) {
  return cancel_starts(
      rig, [&rig] { return Instance::of(rig, {"wait"}); }, nullptr);
}

Result<> concurrent_starts(Rig& rig) {
  std::vector<std::future<Result<>>> runs;
  for (int code = 10; code < 16; ++code) {
    runs.push_back(std::async(std::launch::async, [&rig, code]() -> Result<> {
      Instance instance = BERTH_TRY(Instance::of(rig, {cat("echo ", code), cat("exit ", code)}));
      BERTH_TRY(instance.start(Deadline::in(3 * rig.backend.timeout)));
      BERTH_TRY(instance.await_code(code));
      if (instance.output()) BERTH_TRY(BERTH_TRY(instance.await_answers()).are({cat(code)}));
      return instance.destroy();
    }));
  }
  for (auto& run : runs) BERTH_TRY(run.get().within("with six at once"));
  return {};
}

Result<> unknown_fields(Rig& rig) {
  rig.adds_unknown_fields = true;
  BERTH_TRY(rig.call(operations::probe, {}));
  Instance instance = BERTH_TRY(Instance::of(rig, {"wait"}));
  if (rig.declares("streams")) {
    BERTH_TRY(instance.attach_from_start());
    BERTH_TRY(instance.client->send({1000, SIGKILL, SIGKILL}));
  }
  BERTH_TRY(instance.start_until_running());
  BERTH_TRY(instance.stop(SIGKILL));
  BERTH_TRY(instance.await_exit());
  return instance.destroy();
}

}  // namespace

Result<> cancel_starts(Rig& rig, const std::function<Result<Instance>()>& make, const std::function<Result<>()>& next) {
  Instance timed = BERTH_TRY(make());
  const auto began = Deadline::Clock::now();
  BERTH_TRY(timed.start());
  const auto usual = Deadline::Clock::now() - began;
  BERTH_TRY(timed.destroy());
  for (int quarter = 0; quarter < 4; ++quarter) {
    BERTH_TRY(cancel_after(rig, BERTH_TRY(make()), usual * quarter / 4));
    if (next) BERTH_TRY(next());
  }
  return {};
}

Cases lifecycle_cases() {
  return {
      {"replies", "operations", "A workload starts and is listed, and every reply fits its schema.", replies},
      {"arguments", "start", "argv and env arrive unchanged, stdin is empty, and stdout and stderr stay apart.",
       arguments},
      {"private-root", "start", "What one instance writes, the next does not see.", private_root},
      {"exit-codes", "exit-records", "Every exit code is reported as it is, and as that of a workload that ran.",
       exit_codes},
      {"missing-command", "exit-records", "A missing program is never reported as one that ran.", missing_command},
      {"abort-or-crash", "exit-records", "An end by signal N has the code 128 + N, and is not out of memory.",
       abort_or_crash},
      {"signals", "stop", "stop delivers the signal that it is given, to the workload itself.", signals},
      {"init", "start", "Without no_init the program is not PID 1, and a signal that it does not handle ends it.",
       has_an_init},
      {"instant-exit", "list", "An exit record is listed until destroy, however short the life was.", instant_exit},
      {"repeated-start", "start", "An id runs at most once, even after it has exited or been destroyed.",
       repeated_start},
      {"repeated-ends", "destroy", "stop and destroy are safe to repeat.", repeated_ends},
      {"cancel-during-start", "calls",
       "A cancelled start returns promptly, and leaves what SIGKILL and destroy can end.", cancel_during_start},
      {"concurrent-starts", "calls", "Calls about different instances may overlap.", concurrent_starts},
      {"unknown-fields", "versions", "Unknown fields and control messages are ignored.", unknown_fields},
  };
}

}  // namespace berth::checker
