// What lasts, and belongs to one owner: workloads outlive their host, and roots their instances.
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

std::string root_named(const Rig& rig, std::string_view name) {
  return cat(rig.backend.owner, '-', rig.backend.round, '-', name);
}

/// Runs an instance that leaves a mark in the root. Every instance of one root must have the same argv and env.
Result<> run_in_root(Rig& rig, const std::string& root, bool finds_mark,
                     const std::string& hosts_line = "192.0.2.1 a") {
  if (!rig.declares("lasting_root")) return skip("the backend does not declare lasting_root");
  Strings steps{"read /tmp/mark", "write /tmp/mark kept"};
  Strings wanted{finds_mark ? "kept" : Answers::refusal, ""};
  if (rig.declares("hosts_file")) {
    steps.insert(steps.end(), {"read /etc/hosts", "write /etc/hosts spoilt"});
    wanted.insert(wanted.end(), {hosts_line + '|', ""});
  }
  const auto change = [&](StartRequest& request) {
    request.lasting_root = root;
    request.env.back() = "BERTH_CHECK=" + root;
    if (rig.declares("hosts_file")) request.hosts_file = hosts_line + '\n';
  };
  return expect_inside(rig, steps, wanted, change);
}

Result<bool> has_root(Rig& rig, const std::string& root) {
  return contains(BERTH_TRY(rig.call(operations::root_list, {})).roots, root);
}

Result<> lasting_root(Rig& rig) {
  const std::string root = root_named(rig, "kept");
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(rig.reopen());
  BERTH_TRY(run_in_root(rig, root, true, "192.0.2.2 b").within("at the root's second start"));
  return run_in_root(rig, root_named(rig, "other"), false).within("in another root");
}

Result<> try_root_list(Rig& rig) {
  const std::string root = root_named(rig, "listed");
  BERTH_TRY(expect(!BERTH_TRY(has_root(rig, root)), "the backend lists a root that was never made"));
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(expect(BERTH_TRY(has_root(rig, root)), "the backend does not list a root whose instance was destroyed"));
  const auto other = BERTH_TRY(Rig::open(rig.backend, rig.test_host, "b").within("opened a second time"));
  return expect(!BERTH_TRY(has_root(*other, root)), "the backend lists another owner's root");
}

Result<> try_root_remove(Rig& rig) {
  const std::string root = root_named(rig, "doomed");
  BERTH_TRY(run_in_root(rig, root, false));
  BERTH_TRY(rig.call(operations::root_remove, {root}));
  BERTH_TRY(expect(!BERTH_TRY(has_root(rig, root)), "root.list still has a root that was removed"));
  BERTH_TRY(rig.call(operations::root_remove, {root}).within("a second time"));
  return run_in_root(rig, root, false).within("after root.remove");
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

Cases root_cases() {
  return {
      feature("lasting_root", "The root's next instance finds its files, and a fresh, writable /etc/hosts.",
              lasting_root),
      operation("root.list", "It has this owner's roots, and no others.", try_root_list),
      operation("root.remove", "The root's files are gone, and removing it again succeeds.", try_root_remove),
  };
}

}  // namespace berth::checker
