// SPDX-License-Identifier: Apache-2.0
// The host name, /proc, /dev and /sys. The mounts are made inside the new root.
#pragma once

#include "plugins/common/plan.hpp"

namespace berth::container {

/// In the calling thread's UTS namespace, unless that is the node's.
Result<> set_names(const StartRequest& start);
Result<> mount_dev(int root, const Plan& plan);
/// Both show the network namespace that this process is in now. Unless the container is privileged, the parts that
/// reach the node are masked or read-only. mount_proc() needs /dev/null, and also sets the sysctls.
Result<> mount_proc(const Plan& plan);
Result<> mount_sys(const Plan& plan);
/// Makes the workload's terminal /dev/console too.
Result<> mount_console(int root, int terminal);

}  // namespace berth::container
