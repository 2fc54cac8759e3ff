// SPDX-License-Identifier: Apache-2.0
// berth-oci-init: PID 1 of a container. It runs a command, passes signals on, reaps orphans and exits with the
// command's code. Not every runtime can hand it descriptors, so unlike run_as_init() it makes no reports.
#include "init.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "support/files.hpp"
#include "support/launch.hpp"

namespace berth::oci {
namespace {

int describe_container() {
  utsname system{};
  ::uname(&system);
  const bool filtered = ::prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
  const std::string facts =
      cat(system.release, ' ', ::getpid() == 1 ? trial_alone : "", ' ', filtered ? trial_filtered : "", ' ');
  return write_file(trial_file, facts) && write_all(STDOUT_FILENO, facts) ? 0 : 1;
}

int run(const Launch& launch, bool visiting) {
  const sigset_t signals = block_signals();
  if (!visiting) ::prctl(PR_SET_CHILD_SUBREAPER, 1);  // Among another's processes it is not PID 1.
  const pid_t command = ::fork();
  if (command < 0) fail_launch(exit_launch_failed, cannot("start the workload's process").message, launch.witness);
  if (command == 0) {
    ::setpgid(0, 0);
    ::tcsetpgrp(STDIN_FILENO, ::getpid());  // Fails, harmlessly, without a terminal.
    execute(launch);
  }
  for (;;) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (visiting && signal == hang_up_signal) {
      ::kill(-command, SIGKILL);
      ::kill(command, SIGKILL);
    } else if (signal > 0 && signal != SIGCHLD) {
      ::kill(command, signal);
    }
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == command) return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
  }
}

}  // namespace
}  // namespace berth::oci

int main(int argc, char** argv) {
  using namespace berth;
  const Strings arguments(argv + 1, argv + argc);
  if (arguments == Strings{"--version"}) return write_all(STDOUT_FILENO, "berth-oci-init " BERTH_VERSION "\n") ? 0 : 1;
  if (arguments == Strings{oci::trial_option}) return oci::describe_container();
  if (arguments.size() < 2)
    return write_all(STDERR_FILENO, "berth-oci-init is started by berth's oci backend\n") ? 2 : 1;
  Launch launch{.argv = {arguments.begin() + 1, arguments.end()}, .witness = STDERR_FILENO};
  for (char** entry = environ; *entry != nullptr; ++entry) launch.env.emplace_back(*entry);
  return oci::run(launch, arguments[0] == oci::visit_option);
}
