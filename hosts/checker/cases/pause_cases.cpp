// SPDX-License-Identifier: Apache-2.0
// Freezing an instance, and letting it run again.
#include <csignal>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

using namespace std::chrono_literals;

Result<> expect_was_paused(const Result<PauseReply>& reply, bool wanted, std::string_view when) {
  return expect(BERTH_TRY(reply).was_paused == wanted, "was_paused is ", wanted ? "false " : "true ", when);
}

/// Returns an instance that would answer as soon as `prompt` is written to, or with no standard input by itself.
Result<Instance> ready_to_speak(Rig& rig, Fd& prompt) {
  if (!rig.declares("stdin") || !rig.declares("streams")) return Instance::running(rig, {"echo"}, keep_talking);
  Instance instance = BERTH_TRY(Instance::of(rig, {"input", "wait"}));
  Pipe input = BERTH_TRY(make_pipe());
  BERTH_TRY(instance.attach_from_start(""));
  instance.request.streams->input = std::move(input.read);
  prompt = std::move(input.write);
  BERTH_TRY(instance.start());
  return instance;
}

Result<> try_pause(Rig& rig) {
  Fd prompt;
  Instance instance = BERTH_TRY(ready_to_speak(rig, prompt));
  const std::string& id = instance.request.id;
  const auto heard = [&instance]() -> Result<size_t> { return BERTH_TRY(instance.output()).output.size(); };
  BERTH_TRY(expect_was_paused(rig.call(operations::pause, {id}), false, "at the first pause"));
  if (!prompt) BERTH_TRY(rig.step_deadline().pause(1s));  // For the output that was on its way.
  const size_t before = BERTH_TRY(heard());
  if (prompt) BERTH_TRY(write_all(prompt.get(), std::string(255, 'x')));
  BERTH_TRY(rig.step_deadline().pause(300ms));
  BERTH_TRY(expect(BERTH_TRY(heard()) == before, "the workload answers while it is paused"));
  BERTH_TRY(expect_was_paused(rig.call(operations::pause, {id}), true, "at the second pause"));
  BERTH_TRY(expect_was_paused(rig.call(operations::unpause, {id}), true, "at the first unpause"));
  BERTH_TRY(eventually(rig.step_deadline(), "the workload does not answer after unpause",
                       [&]() -> Result<bool> { return BERTH_TRY(heard()) > before; }));
  BERTH_TRY(expect_was_paused(rig.call(operations::unpause, {id}), false, "at the second unpause"));
  BERTH_TRY(rig.call(operations::pause, {id}));
  BERTH_TRY(instance.stop(SIGKILL));
  return instance.await_code(128 + SIGKILL).within("after a stop while it was paused");
}

/// It is then paused again, with no limit.
Result<> await_thaw(Rig& rig, const std::string& id) {
  // A pause that finds one going on changes nothing.
  return eventually(rig.step_deadline(), "the pause outlasts its limit",
                    [&]() -> Result<bool> { return !BERTH_TRY(rig.call(operations::pause, {id})).was_paused; });
}

Result<> try_pause_limit(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(rig.call(operations::pause, {instance.request.id, 1500}));
  BERTH_TRY(await_thaw(rig, instance.request.id));
  return instance.destroy().within("while it is paused");
}

Result<> expect_conflict(const auto& reply, std::string_view call) {
  if (reply) return broken(call, " succeeds");
  return expect(reply.error().status == Status::conflict, call, " is not a conflict: ", reply.error().message);
}

Result<> pause_conflicts(Rig& rig) {
  if (!rig.offers("pause")) return unclaimed();
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  const std::string& id = instance.request.id;
  BERTH_TRY(rig.call(operations::pause, {id}));
  BERTH_TRY(expect(BERTH_TRY(instance.look()).value_or(ListedInstance{}).state == Phase::running,
                   "a paused instance is not listed as running"));
  if (rig.offers("exec")) BERTH_TRY(expect_conflict(exec_in(rig, id, {"exit 0"}, id), "an exec in a paused instance"));
  BERTH_TRY(instance.stop(SIGTERM));
  BERTH_TRY(instance.await_exit().within("after SIGTERM while it was paused"));
  BERTH_TRY(expect_conflict(rig.call(operations::pause, {id}), "a pause of an instance that has exited"));
  BERTH_TRY(instance.destroy());
  return expect_was_paused(rig.call(operations::unpause, {id}), false, "for an instance that was destroyed");
}

Result<> leave_two_paused(Rig& rig) {
  if (!rig.offers("pause")) return unclaimed();
  const Instance unlimited = BERTH_TRY(Instance::running(rig, {"wait"}));
  const Instance limited = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(rig.call(operations::pause, {unlimited.request.id}));
  BERTH_TRY(rig.call(operations::pause, {limited.request.id, 1000}));
  return {};
}

Result<> find_one_paused(Rig& rig) {
  const Instance unlimited = BERTH_TRY(Instance::of(rig, {}));
  const Instance limited = BERTH_TRY(Instance::of(rig, {}));
  BERTH_TRY(await_thaw(rig, limited.request.id).within("after the host was killed"));
  return expect_was_paused(rig.call(operations::unpause, {unlimited.request.id}), true,
                           "for a pause with no limit, after the host was killed");
}

}  // namespace

Cases pause_cases() {
  return {
      operation("pause", "The workload does not run from pause until unpause, or until a stop.", try_pause),
      operation("unpause", "A pause that has a limit ends without one.", try_pause_limit),
      {"pauses.conflicts", "pauses", "Only a running instance can be paused, and a paused one takes no exec.",
       pause_conflicts},
      {"pauses.recovery", "pauses", "A pause outlasts a host that is killed, and so does its limit.", find_one_paused,
       leave_two_paused},
  };
}

}  // namespace berth::checker
