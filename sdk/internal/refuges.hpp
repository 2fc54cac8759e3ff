// SPDX-License-Identifier: Apache-2.0
// Outliving the daemon under systemd, which ends every process in a service's cgroup when the service stops.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// Where berth-workloads.service notes the cgroup that systemd has delegated to it.
inline constexpr const char* delegation_file = "/run/berth-workloads/cgroup";

/// That cgroup, such as /system.slice/berth-workloads.service. Empty if the unit is not running.
std::string delegated_cgroup();

/// Cgroups for processes that must outlive this one: a folder in each hierarchy where this one is in a service's
/// cgroup, and so none outside a service. `listing` is the text of /proc/self/cgroup.
Strings refuges_for(std::string_view listing, bool only_v2, std::string_view delegated);

/// Those of this process. It fails if they cannot be made.
const Result<Strings>& refuges();

/// Moves another process to them. That takes milliseconds, since the kernel waits for an RCU grace period.
Result<> move_to_refuges(pid_t process);

/// Moves this process, which must have one thread, without that wait. It may go on under a new pid, as an orphan.
Result<> enter_refuges(const Strings& folders);

/// The daemon's processes are the last that the OOM killer picks. What they start for others must not inherit that.
void leave_oom_protection();

}  // namespace berth
