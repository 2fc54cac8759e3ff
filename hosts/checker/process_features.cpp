// The features that say who a workload is, what it may do, and what it is attached to.
#include <linux/capability.h>
#include <sys/prctl.h>

#include <csignal>

#include "hosts/checker/cases.hpp"

#include "support/files.hpp"

namespace berth::checker {
namespace {

Result<> working_dir(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.working_dir = "/made/here"; }, {"cwd"}, {"/made/here"});
}

Result<> user(Rig& rig) {
  BERTH_TRY(expect_inside(rig, [](auto& it) { it.user = "tester"; }, {"self user", "env HOME", "write /seeded/file x"},
                          {"1234 4321", "/home/tester", Answers::refusal}));
  return expect_inside(rig, [](auto& it) { it.user = "77:88"; }, {"self user"}, {"77 88"});
}

/// A backend with no namespace for a setting would change the node's own, which is then put back.
Result<> leaves_alone(const std::string& setting, const std::function<Result<>()>& run) {
  const std::string before = read_file(setting).value_or("");
  auto outcome = run();
  if (read_file(setting).value_or("") == before) return outcome;
  (void)write_setting(setting, before);
  return broken("it changed the node's own ", setting);
}

Result<> hostname(Rig& rig) {
  return leaves_alone("/proc/sys/kernel/hostname", [&rig] {
    return expect_inside(rig, [](auto& it) { it.hostname = "given-name"; }, {"self hostname"}, {"given-name"});
  });
}

Result<> domain_name(Rig& rig) {
  return leaves_alone("/proc/sys/kernel/domainname", [&rig] {
    return expect_inside(rig, [](auto& it) { it.domain_name = "given.test"; }, {"self domain"}, {"given.test"});
  });
}

Result<> group_add(Rig& rig) {
  const Strings steps{"member 4321", "member 5555", "member 5556"};
  const Strings wanted{"1", "1", "0"};
  Instance instance = BERTH_TRY(Instance::of(rig, {steps[0], steps[1], steps[2], "wait"}));
  instance.request.group_add = {"tester", "5555"};
  BERTH_TRY(instance.start_and_settle());
  BERTH_TRY(BERTH_TRY(instance.await_answers()).are(wanted));
  if (!rig.offers("exec")) return {};
  ClientStreams client = BERTH_TRY(exec_in(rig, instance.request.id, steps, instance.request.id));
  return Answers(steps, BERTH_TRY(client.read_to_end(rig.patience())).output).are(wanted).within("in an exec");
}

Result<> oom_score_adj(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.oom_score_adj = 987; }, {"read /proc/self/oom_score_adj"}, {"987|"});
}

Result<> streams(Rig& rig) {
  Instance instance = BERTH_TRY(Instance::of(rig, {"complain apart", "wait"}));
  BERTH_TRY(instance.attach_from_start());
  BERTH_TRY(instance.start_and_settle());
  BERTH_TRY(instance.client->send({BERTH_CONTROL_SIGNAL, SIGKILL}));
  BERTH_TRY(instance.await_code(128 + SIGKILL).within("after a signal on the control stream"));
  const std::string errors = BERTH_TRY(instance.client->read_to_end(rig.patience())).errors;
  return expect(errors == "apart\n", "its standard error came out as ", quote(errors));
}

Result<> standard_input(Rig& rig) {
  if (!rig.declares("streams")) return skip("without the feature streams, only operation.attach can show it");
  Instance instance = BERTH_TRY(Instance::of(rig, {"input"}));
  BERTH_TRY(instance.attach_from_start("one\ntwo"));
  return BERTH_TRY(instance.run()).are({"one|two"});
}

Result<> tty(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.tty = {33, 111}; }, {"self terminal"}, {"33 111"});
}

Result<> cap_add(Rig& rig) {
  if (::prctl(PR_CAPBSET_READ, CAP_NET_ADMIN) != 1) return skip("this machine lacks NET_ADMIN");
  return expect_inside(rig, [](auto& it) { it.cap_add = {"NET_ADMIN"}; },
                       {cat("capability ", CAP_NET_ADMIN), cat("capability ", CAP_SYS_ADMIN)}, {"1", "0"});
}

Result<> cap_drop(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.cap_drop = {"CHOWN"}; }, {cat("capability ", CAP_CHOWN)}, {"0"});
}

/// A workload inherits these from the machine, and nothing can take them away.
Result<> check_unconfined() {
  if (::prctl(PR_GET_SECCOMP) == 0 && ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0) return {};
  return skip("the checker itself runs under a system call filter, or with no new privileges");
}

Result<> privileged(Rig& rig) {
  BERTH_TRY(check_unconfined());
  return expect_inside(rig, [](auto& it) { it.privileged = true; }, {cat("capability ", CAP_SYS_ADMIN), "self seccomp"},
                       {"1", "0"});
}

Result<> no_seccomp(Rig& rig) {
  BERTH_TRY(check_unconfined());
  return expect_inside(rig, [](auto& it) { it.no_seccomp = true; }, {"self seccomp"}, {"0"});
}

Result<> new_privileges(Rig& rig) {
  BERTH_TRY(check_unconfined());
  return expect_inside(rig, [](auto& it) { it.new_privileges = true; }, {"self no-new-privileges"}, {"0"});
}

Result<> no_init(Rig& rig) {
  return expect_inside(rig, [](auto& it) { it.no_init = true; }, {"self pid"}, {"1"});
}

Result<> sysctls(Rig& rig) {
  const std::string setting = "/proc/sys/kernel/shmmni";
  return leaves_alone(setting, [&] {
    return expect_inside(rig,
                         [](auto& it) {
                           it.sysctls = {{"kernel.shmmni", "4321"}};
                         },
                         {"read " + setting}, {"4321|"});
  });
}

Result<> unseen(Rig& /*rig*/) { return skip("a workload cannot see it"); }

}  // namespace

Cases process_features() {
  return {
      feature("working_dir", "The workload starts in that folder, which is made if it is missing.", working_dir),
      feature("user", "The workload runs as that user of the image's, with its HOME.", user),
      feature("hostname", "The workload has that host name.", hostname),
      feature("domain_name", "The workload has that domain name.", domain_name),
      feature("group_add", "The workload and its execs are in those groups.", group_add),
      feature("oom_score_adj", "The workload has that adjustment.", oom_score_adj),
      feature("streams", "Output and signals travel on the streams, which are closed at the end.", streams),
      feature("stdin", "Standard input arrives whole, and then ends.", standard_input),
      feature("tty", "The workload has a terminal of that size.", tty),
      feature("cap_add", "The workload holds that capability, and not every other.", cap_add),
      feature("cap_drop", "The workload lacks that capability.", cap_drop),
      feature("privileged", "The workload has every capability, and no filter.", privileged),
      feature("no_seccomp", "The workload has no system call filter.", no_seccomp),
      feature("new_privileges", "The workload can gain privileges.", new_privileges),
      feature("no_init", "The workload is PID 1.", no_init),
      feature("sysctls", "The workload sees that value.", sysctls),
      feature("labels", "The backend's own tools show them.", unseen),
      feature("options", "They mean what the backend says.", unseen),
  };
}

}  // namespace berth::checker
