// SPDX-License-Identifier: Apache-2.0
// The features that say who a workload is, what it may do, and what it is attached to.
#include <linux/capability.h>
#include <sys/prctl.h>

#include <csignal>

#include "hosts/checker/cases/cases.hpp"
#include "support/container/apparmor.hpp"

namespace berth::checker {
namespace {

Result<> user(Rig& rig) {
  BERTH_TRY(expect_inside(rig, {"self user", "env HOME", "write /seeded/file x"},
                          {"1234 4321", "/home/tester", Answers::refusal}, [](auto& it) { it.user = "tester"; }));
  return expect_inside(rig, {"self user"}, {"77 88"}, [](auto& it) { it.user = "77:88"; });
}

/// A backend with no namespace for a setting would change the node's own, which is then put back.
Check leaving_alone(const std::string& setting, const std::string& step, const std::string& wanted,
                    const Change& change) {
  return [=](Rig& rig) -> Result<> {
    const std::string before = read_file(setting).value_or("");
    auto outcome = expect_inside(rig, {step}, {wanted}, change);
    if (read_file(setting).value_or("") == before) return outcome;
    (void)write_setting(setting, before);
    return broken("the backend changed the node's own ", setting);
  };
}

Result<> group_add(Rig& rig) {
  const Strings steps{"member 4321", "member 5555", "member 5556"};
  const Strings wanted{"1", "1", "0"};
  Instance instance = BERTH_TRY(Instance::of(rig, {steps[0], steps[1], steps[2], "wait"}));
  instance.request.group_add = {"tester", "5555"};
  BERTH_TRY(instance.start_until_running());
  BERTH_TRY(BERTH_TRY(instance.await_answers()).are(wanted));
  if (!rig.offers("exec")) return {};
  ClientStreams client = BERTH_TRY(exec_in(rig, instance.request.id, steps, instance.request.id));
  return Answers(steps, BERTH_TRY(client.read_to_end(rig.step_deadline())).output).are(wanted).within("in an exec");
}

Result<> streams(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"complain apart", "wait"}));
  BERTH_TRY(instance.attach_from_start());
  BERTH_TRY(instance.start_until_running());
  BERTH_TRY(instance.client->send({BERTH_CONTROL_SIGNAL, SIGKILL}));
  BERTH_TRY(instance.await_code(128 + SIGKILL).within("after a signal on the control stream"));
  const std::string errors = BERTH_TRY(instance.client->read_to_end(rig.step_deadline())).errors;
  return expect(errors == "apart\n", "the workload's standard error came out as ", quote(errors));
}

Result<> standard_input(Rig& rig) {
  if (!rig.declares("streams")) return skip("without the feature streams, only operation.attach can show it");
  Instance instance = BERTH_TRY(Instance::of(rig, {"input"}));
  BERTH_TRY(instance.attach_from_start("one\ntwo"));
  return BERTH_TRY(instance.run()).are({"one|two"});
}

Result<> cap_add(Rig& rig) {
  if (::prctl(PR_CAPBSET_READ, CAP_NET_ADMIN) != 1) return skip("this machine lacks NET_ADMIN");
  return expect_inside(rig, {cat("capability ", CAP_NET_ADMIN), cat("capability ", CAP_SYS_ADMIN)}, {"1", "0"},
                       [](auto& it) { it.cap_add = {"NET_ADMIN"}; });
}

/// A workload inherits these from the machine, and nothing can take them away.
Check unconfined(const Strings& steps, const Strings& wanted, const Change& change) {
  return [=](Rig& rig) -> Result<> {
    if (::prctl(PR_GET_SECCOMP) == 0 && ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0)
      return expect_inside(rig, steps, wanted, change);
    return skip("the checker itself runs under a system call filter, or with no new privileges");
  };
}

Result<> apparmor_profile(Rig& rig) {
  if (!container::has_apparmor()) return skip("this machine has no AppArmor");
  const std::string loaded = BERTH_TRY(container::apparmor_profile_for({}, Deadline::in(std::chrono::seconds(30))));
  const Strings steps{"read /proc/self/attr/current"};
  BERTH_TRY(expect_inside(rig, steps, {loaded + " (enforce)|"}, [&loaded](auto& it) { it.apparmor_profile = loaded; }));
  return expect_inside(rig, steps, {"unconfined|"}, [](auto& it) { it.apparmor_profile = unconfined_profile; });
}

Result<> unseen(Rig& /*rig*/) { return skip("a workload cannot see this setting"); }

}  // namespace

Cases process_features() {
  return {
      feature("working_dir", "The workload starts in that folder, which is made if it is missing.", {"cwd"},
              {"/made/here"}, [](auto& it) { it.working_dir = "/made/here"; }),
      feature("user", "The workload runs as that user of the image's, with its HOME.", user),
      feature("hostname", "The workload has that host name.",
              leaving_alone("/proc/sys/kernel/hostname", "self hostname", "given-name",
                            [](auto& it) { it.hostname = "given-name"; })),
      feature("domain_name", "The workload has that domain name.",
              leaving_alone("/proc/sys/kernel/domainname", "self domain", "given.test",
                            [](auto& it) { it.domain_name = "given.test"; })),
      feature("group_add", "The workload and its execs are in those groups.", group_add),
      feature("oom_score_adj", "The workload has that adjustment.", {"read /proc/self/oom_score_adj"}, {"987|"},
              [](auto& it) { it.oom_score_adj = 987; }),
      feature("streams", "Output and signals travel on the streams, which are closed at the end.", streams),
      feature("stdin", "Standard input arrives whole, and then ends.", standard_input),
      feature("tty", "The workload has a terminal of that size.", {"self terminal"}, {"33 111"},
              [](auto& it) {
                it.tty = {33, 111};
              }),
      feature("cap_add", "The workload holds that capability, and not every other.", cap_add),
      feature("cap_drop", "The workload lacks that capability.", {cat("capability ", CAP_CHOWN)}, {"0"},
              [](auto& it) { it.cap_drop = {"CHOWN"}; }),
      feature("privileged", "The workload has every capability, and no filter.",
              unconfined({cat("capability ", CAP_SYS_ADMIN), "self seccomp"}, {"1", "0"},
                         [](auto& it) { it.privileged = true; })),
      feature("no_seccomp", "The workload has no system call filter.",
              unconfined({"self seccomp"}, {"0"}, [](auto& it) { it.no_seccomp = true; })),
      feature("new_privileges", "The workload can gain privileges.",
              unconfined({"self no-new-privileges"}, {"0"}, [](auto& it) { it.new_privileges = true; })),
      feature("apparmor_profile", "The workload is under that profile, or under none.", apparmor_profile),
      feature("no_init", "The workload is PID 1.", {"self pid"}, {"1"}, [](auto& it) { it.no_init = true; }),
      feature("sysctls", "The workload sees that value.",
              leaving_alone("/proc/sys/kernel/shmmni", "read /proc/sys/kernel/shmmni", "4321|",
                            [](auto& it) { it.sysctls["kernel.shmmni"] = "4321"; })),
      feature("labels", "The backend's own tools show them.", unseen),
      feature("options", "They mean what the backend says.", unseen),
  };
}

}  // namespace berth::checker
