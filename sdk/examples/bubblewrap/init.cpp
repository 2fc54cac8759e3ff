// SPDX-License-Identifier: Apache-2.0
// PID 1 of the sandbox. It takes the keeper's signals, becomes the user, and runs the workload.
#include <sys/prctl.h>

#include <csignal>

#include "plan.hpp"
#include "support/container/confinement.hpp"
#include "support/container/privileges.hpp"

namespace berth::bubblewrap {
namespace {

Result<Launch> prepare() {
  BERTH_TRY(report_process());
  StartRequest start = BERTH_TRY(read_plan()).start;
  ::close(plan_fd);

  const Fd root = BERTH_TRY(open_file("/", O_PATH));
  const User user = BERTH_TRY(resolve_user_in(root.get(), start.user));
  if (!env_value(start.env, "HOME")) start.env.push_back("HOME=" + user.home);
  if (start.tty) BERTH_TRY(take_terminal(BERTH_TRY(report_terminal(*start.tty, user.uid)).get()));
  // Docker's defaults, less MKNOD: no device cgroup stands behind it here.
  BERTH_TRY(container::become(user, BERTH_TRY(container::resolve_capabilities({}, {"MKNOD"}))));
  // A change of user clears what --die-with-parent set.
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return cannot("arrange to die with bwrap");
  return Launch{.argv = start.argv, .env = start.env, .private_init = true};
}

}  // namespace
}  // namespace berth::bubblewrap

int main() {
  using namespace berth;
  const Result<Launch> launch = bubblewrap::prepare();
  if (!launch) fail_launch(exit_launch_failed, launch.error().message);
  run_as_init(*launch);
}
