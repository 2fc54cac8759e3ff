// SPDX-License-Identifier: Apache-2.0
#include "plugins/common/launcher.hpp"

#include <sched.h>
#include <sys/prctl.h>

#include "internal/container/user_mounts.hpp"
#include "plugins/common/system_mounts.hpp"
#include "support/container/apparmor.hpp"
#include "support/container/root.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"
#include "support/text.hpp"

namespace berth::container {
namespace {

constexpr int plugin_fd = first_passed_fd;

Result<> join_cgroups(const Plan& plan) {
  // A thread that moves itself, by writing 0, takes none of the global locks that moving a process does.
  for (const SharedFd& tasks : plan.cgroup_tasks) BERTH_TRY(write_all(tasks.get(), "0").within("joining a cgroup"));
  if (!plan.container && ::unshare(CLONE_NEWCGROUP) != 0) return cannot("make a cgroup namespace");
  return {};
}

Result<> join_network() {
  const Go go = BERTH_TRY(receive_as<Go>(plugin_fd).within("the container's start was interrupted"));
  if (go.network && ::setns(go.network.get(), CLONE_NEWNET) != 0) return cannot("enter the network namespace");
  return {};
}

Result<> share_namespaces(const Plan& plan) {
  const Shared& shared = plan.shared;
  if (shared.ipc && ::setns(shared.ipc.get(), CLONE_NEWIPC) != 0) return cannot("enter the IPC namespace");
  // This moves only its children, so the processes there never see the launcher.
  if (shared.processes && ::setns(shared.processes.get(), CLONE_NEWPID) != 0) return cannot("enter the PID namespace");
  if (shared.cgroup) BERTH_TRY(report_cgroup(shared.cgroup.get()));
  return {};
}

Result<> set_oom_score(int adjustment) {
  if (adjustment == 0) return {};
  auto set = write_setting("/proc/self/oom_score_adj", cat(adjustment));
  if (set || set.error().system_code != EACCES) return set;
  return invalid("oom_score_adj of ", adjustment, " needs the capability SYS_RESOURCE, which berthd lacks");
}

/// Returns the new root.
Result<Fd> build_container(const Plan& plan) {
  BERTH_TRY(share_namespaces(plan));
  BERTH_TRY(set_names(plan.start));
  const DetachedMounts mounts = BERTH_TRY(mount_image(plan, "/dev"));
  Fd root = BERTH_TRY(enter_root(plan.folder));
  BERTH_TRY(write_name_files(root.get(), plan.start));
  BERTH_TRY(add_container_files(root.get()));
  BERTH_TRY(mount_dev(root.get(), plan));
  BERTH_TRY(join_network());
  BERTH_TRY(mount_proc(plan));
  BERTH_TRY(mount_sys(plan));
  BERTH_TRY(attach_mounts(root.get(), mounts));
  const Fd working = BERTH_TRY(make_folders_in_root(root.get(), plan.start.working_dir).within("the working folder"));
  if (::fchdir(working.get()) != 0) return cannot("enter ", printable(plan.start.working_dir));
  if (plan.start.read_only_root) BERTH_TRY(make_root_read_only());
  return root;
}

/// Returns the container's root.
Result<Fd> join_container(const Plan& plan) {
  constexpr int kinds = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  if (::setns(plan.container.get(), kinds) != 0) return cannot("enter the container");
  Fd root = BERTH_TRY(open_file("/", O_PATH | O_DIRECTORY));
  const Fd working =
      BERTH_TRY(open_in_root(root.get(), plan.start.working_dir, O_PATH | O_DIRECTORY).within("the working folder"));
  if (::fchdir(working.get()) != 0) return cannot("enter ", printable(plan.start.working_dir));
  return root;
}

/// A change of user cancels the keeper's request for this.
Result<> die_with_keeper() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  pollfd keeper{exit_report_fd, 0, 0};
  if (::poll(&keeper, 1, 0) != 0) return fail(Status::failed, "the keeper has gone");
  return {};
}

struct Prepared {
  Launch launch;
  Fd terminal;
  bool no_init = false;
  bool stays_outside = false;  ///< The launcher is not in the PID namespace that the workload will be in.
};

Result<Prepared> prepare(bool is_exec) {
  const Plan plan = BERTH_TRY(receive_as<Plan>(plugin_fd).within("the container's start was interrupted"));
  const StartRequest& start = plan.start;
  BERTH_TRY(join_cgroups(plan));
  BERTH_TRY(set_oom_score(plan.confinement.oom_score_adj));
  const AppArmorSwitch apparmor = BERTH_TRY(AppArmorSwitch::prepare(plan.confinement.apparmor_profile));
  ::umask(0);
  const Fd root = BERTH_TRY(is_exec ? join_container(plan) : build_container(plan));
  ::umask(022);
  const User user = BERTH_TRY(resolve_user_in(root.get(), plan.start.user, plan.confinement.groups));
  Prepared prepared{{.argv = start.argv, .env = start.env, .witness = plugin_fd}, {}, start.no_init};
  prepared.stays_outside = is_exec || plan.shared.processes;
  prepared.launch.names_process = !is_exec;
  const auto unreadable = [&user](const PlacedFile& it) { return it.uid != user.uid && (it.mode & S_IROTH) == 0; };
  prepared.launch.private_init = start.pid_host || std::ranges::any_of(start.files, unreadable);
  if (!env_value(start.env, "HOME")) prepared.launch.env.push_back("HOME=" + user.home);
  if (start.tty) prepared.terminal = BERTH_TRY(report_terminal(*start.tty, user.uid));
  if (start.tty && !is_exec) BERTH_TRY(mount_console(root.get(), prepared.terminal.get()));
  if (start.tty && !prepared.stays_outside) BERTH_TRY(take_terminal(prepared.terminal.get()));
  BERTH_TRY(apparmor.enter());
  BERTH_TRY(confine(plan.confinement, plan.seccomp.get(), user));
  if (!is_exec) BERTH_TRY(die_with_keeper());
  return prepared;
}

/// For a launcher among the node's own processes, which other containers may see too.
Result<> separate_from_node() {
  ::prctl(PR_SET_DUMPABLE, 0);
  if (::unshare(CLONE_NEWNS) != 0) return cannot("make a mount namespace");
  return {};
}

Result<> try_overlay_in(const std::string& folder) {
  if (::unshare(CLONE_NEWNS) != 0) return cannot("make a mount namespace");
  BERTH_TRY(mount_overlay(folder, {}));
  const Fd root = BERTH_TRY(enter_root(folder));
  BERTH_TRY(make_folders_in_root(root.get(), "written"));
  BERTH_TRY(clone_binds({.read_only_binds = {{"/written", "/unused"}}}));
  return {};
}

}  // namespace

int run_launcher(const Strings& arguments) {
  if (arguments.size() == 2 && arguments[0] == try_overlay_command) {
    const auto tried = try_overlay_in(arguments[1]);
    if (!tried) (void)write_all(STDOUT_FILENO, tried.error().message);
    return tried ? 0 : 1;
  }
  if (arguments == Strings{"--version"}) return write_all(STDOUT_FILENO, "berth-init " BERTH_VERSION "\n") ? 0 : 1;
  const bool is_exec = arguments == Strings{exec_command};
  const bool sharing = arguments == Strings{share_processes_command};
  // Outside a fresh PID namespace there is no fresh mount namespace either, and the mounts would be the node's.
  if (!is_exec && !sharing && ::getpid() != 1)
    return write_all(STDERR_FILENO, "berth-init is started by berth's native backend\n") ? 2 : 1;

  ::prctl(PR_SET_NAME, "berth-init");
  ::fcntl(plugin_fd, F_SETFD, FD_CLOEXEC);
  // A PID 1 loses signals that it neither blocks nor handles. These wait for the init, which passes them on.
  block_signals();
  const auto separated = sharing ? separate_from_node() : Result<>();
  const auto prepared = separated ? prepare(is_exec) : separated.error();
  if (!prepared) fail_launch(exit_launch_failed, prepared.error().message, plugin_fd);
  if (prepared->stays_outside) run_as_visitor(prepared->launch, prepared->terminal.get());
  if (sharing && !prepared->no_init) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!prepared->no_init) run_as_init(prepared->launch);
  return_pending_signals();
  execute_alone(prepared->launch);
}

}  // namespace berth::container
