// SPDX-License-Identifier: Apache-2.0
// Workloads outlive their host, and belong to one owner.
#include <csignal>

#include "hosts/checker/cases/cases.hpp"

namespace berth::checker {
namespace {

Result<std::array<Instance, 3>> survivors(Rig& rig) {
  Instance running = BERTH_TRY(Instance::of(rig, {"wait"}));
  Instance ending = BERTH_TRY(Instance::of(rig, {"sleep 300", "echo late", "exit 5"}));
  Instance destroyed = BERTH_TRY(Instance::of(rig, {"wait"}));
  return std::array{std::move(running), std::move(ending), std::move(destroyed)};
}

Result<> leave_survivors(Rig& rig) {
  auto [running, ending, destroyed] = BERTH_TRY(survivors(rig));
  BERTH_TRY(destroyed.start());
  BERTH_TRY(destroyed.destroy());
  BERTH_TRY(running.start_until_running());
  return ending.start();
}

Result<> still_runs(Instance& instance) {
  const auto listed = BERTH_TRY(instance.look());
  if (!listed) return broken("a running instance is no longer listed");
  if (listed->exit) return broken("a running instance has ended, with ", describe(*listed->exit));
  BERTH_TRY(instance.stop(SIGKILL));
  return instance.await_code(128 + SIGKILL);
}

Result<> find_survivors(Rig& rig) {
  auto [running, ending, destroyed] = BERTH_TRY(survivors(rig));
  BERTH_TRY(still_runs(running).within("after the host was killed"));
  BERTH_TRY(ending.await_code(5).within("with no host"));
  if (!ending.client && ending.output()) BERTH_TRY(BERTH_TRY(ending.await_answers()).are({"", "late"}));
  (void)destroyed.start();
  const auto listed = BERTH_TRY(destroyed.look());
  return expect(!listed || listed->exit, "an id that the last host destroyed ran again");
}

Result<> close_and_open(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  BERTH_TRY(rig.reopen());
  return still_runs(instance).within("after close and open");
}

Result<> two_owners(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::running(rig, {"wait"}));
  {
    const auto other = BERTH_TRY(Rig::open(rig.backend, rig.test_host, "b").within("opened a second time"));
    for (const ListedInstance& listed : BERTH_TRY(other->call(operations::list, {})).instances)
      BERTH_TRY(expect(listed.id != instance.request.id, "the backend lists another owner's instance"));
    (void)other->call(operations::destroy, {instance.request.id});
  }
  return still_runs(instance).within("after another owner's destroy and close");
}

}  // namespace

Cases recovery_cases() {
  return {
      {"recovery", "open-and-close", "Workloads, their exit codes and tombstones outlive a host that is killed.",
       find_survivors, leave_survivors},
      {"close", "open-and-close", "close leaves workloads running, for the next open to find.", close_and_open},
      {"two-owners", "open-and-close", "One library can be open twice, and each owner has only its own instances.",
       two_owners},
  };
}

}  // namespace berth::checker
