// SPDX-License-Identifier: Apache-2.0
// berth-oci-shim: runs under a keeper, once for each instance and each exec. It has the runtime start a process, and
// stays as that process's parent. The bundle and the runtime's state are in its mount namespace, and go with it.
#include <sched.h>
#include <sys/prctl.h>

#include "gvisor.hpp"
#include "init.hpp"
#include "runtime_process.hpp"
#include "support/container/container_backend.hpp"
#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/rooted.hpp"
#include "support/sockets.hpp"

namespace berth::oci {
namespace {

using namespace container;

constexpr int backend_fd = first_passed_fd;
constexpr const char* container_file = "/berth.json";

template <class Order>
Result<Order> receive_order() {
  return receive_as<Order>(backend_fd).within("the container's start was interrupted");
}

Result<> require_program_of(const StartRequest& request, const std::string& view) {
  const Fd root = BERTH_TRY(open_file(view, O_PATH | O_DIRECTORY));
  require_program(root.get(), request.working_dir, {.argv = request.argv, .env = request.env, .witness = backend_fd});
  return {};
}

/// Tells the keeper and the backend that the process runs, and returns its exit code once that is reported.
int supervise(RuntimeProcess& process) {
  ::close(start_report_fd);
  ::close(backend_fd);
  const auto status = process.wait();
  if (status) return report_exit(*status);
  report(exit_report_fd, "lost " + status.error().message);
  return exit_launch_failed;
}

Result<> separate_mounts() {
  if (::unshare(CLONE_NEWNS) != 0) return cannot("make a mount namespace");
  // The keeper then takes the mounts apart after it has recorded the exit, and not this process before.
  const Fd mounts = BERTH_TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  BERTH_TRY(send_with_descriptors(start_report_fd, "hold", std::array{mounts.get()}));
  return {};
}

Result<Container> write_bundle(StartOrder& order, bool is_trial) {
  ContainerPlan& plan = order.plan;
  const MountedRoot root = BERTH_TRY(mount_root(plan, order.bundle));
  if (::chdir(root.bundle.c_str()) != 0) return cannot("enter ", root.bundle);
  if (!is_trial) BERTH_TRY(require_program_of(plan.start, root.view));
  plan.shared.network = BERTH_TRY(receive_order<NetworkOrder>()).network;

  const bool is_gvisor = order.runtime.family == Family::gvisor;
  OciOptions options{.compiled_filter = order.compiled_filter};
  if (!order.runtime.inherits_cgroup()) options.cgroup = order.cgroup;
  if (!plan.start.no_init || is_trial || is_gvisor) options.init = order.init;
  Json config = BERTH_TRY(oci_config(plan, root, options));
  if (is_gvisor) BERTH_TRY(adapt_to_gvisor(config, root));
  BERTH_TRY(write_file(root.bundle + "/config.json", oci_text(config)));
  Container made{order.runtime, base_name(order.cgroup), root.bundle, root.view, plan.confinement};
  BERTH_TRY(write_file(root.bundle + container_file, to_json(made).text()));
  return made;
}

Result<int> run_container(bool is_trial) {
  BERTH_TRY(separate_mounts());
  StartOrder order = BERTH_TRY(receive_order<StartOrder>());
  BERTH_TRY(report_cgroup(order.members.get()));
  const Container made = BERTH_TRY(write_bundle(order, is_trial));
  RuntimeProcess process(made, made.bundle + "/run");
  BERTH_TRY(process.run(order.entry, order.plan.start.tty));
  order = {};
  return_pending_signals();
  const int code = supervise(process);
  if (is_trial && exists(made.view + trial_file)) (void)write_all(STDOUT_FILENO, trial_kept);
  if (is_trial) (void)Deadline{}.wait(exit_report_fd, 0);
  // All that the known runtimes leave is their state and a cgroup, which go anyway.
  if (made.runtime.family == Family::other) process.delete_container();
  return code;
}

Result<int> run_exec() {
  ExecOrder order = BERTH_TRY(receive_order<ExecOrder>());
  if (::setns(order.mounts.get(), CLONE_NEWNS) != 0) return cannot("enter the instance's mount namespace");
  const auto saved = read_file(order.bundle + container_file);
  if (!saved) return fail(Status::conflict, "the instance is not running");
  const Container running = BERTH_TRY(parse_as<Container>(*saved));
  StartRequest& command = order.command;
  if (running.runtime.family == Family::gvisor) {
    // runsc can signal only one process, so the init stands by to kill the command's children too. It also looks for
    // the program, which may be in a tmpfs that only the sandbox has.
    command.argv.insert(command.argv.begin(), {oci_init_path, visit_option});
  } else {
    BERTH_TRY(require_program_of(command, running.view));
  }
  const Json description = BERTH_TRY(oci_process(command, running.confinement, running.view));
  RuntimeProcess process(running, cat(running.bundle, "/exec-", ::getpid()));
  BERTH_TRY(process.exec(oci_text(description), order.entry, command.tty));
  order = {};
  return supervise(process);
}

}  // namespace
}  // namespace berth::oci

int main(int argc, char** argv) {
  using namespace berth;
  using namespace berth::oci;
  const Strings arguments(argv + 1, argv + argc);
  if (arguments == Strings{"--version"}) return write_all(STDOUT_FILENO, "berth-oci-shim " BERTH_VERSION "\n") ? 0 : 1;
  if (const auto code = container::act_as_watchdog(arguments)) return *code;
  const std::string command = arguments.size() == 1 ? arguments[0] : "";
  if (command != start_command && command != trial_command && command != exec_command)
    return write_all(STDERR_FILENO, "berth-oci-shim is started by berth's oci backend\n") ? 2 : 1;

  block_signals();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // When the keeper dies, this process has the container to kill first.
  ::prctl(PR_SET_PDEATHSIG, 0);
  const auto code = command == exec_command ? run_exec() : run_container(command == trial_command);
  if (!code) fail_launch(exit_launch_failed, code.error().message, backend_fd);
  return *code;
}
