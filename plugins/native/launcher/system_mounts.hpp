// /proc, /dev and /sys. These run inside the new root.
#pragma once

#include "plugins/native/plan.hpp"

namespace berth::native {

Result<> mount_dev(int root, const Plan& plan);
/// With the parts that reach the node masked or read-only. It needs /dev/null.
Result<> mount_proc();
/// Likewise. It shows the network namespace that this process is in now.
Result<> mount_sys(const Strings& cgroup_hierarchies);

}  // namespace berth::native
