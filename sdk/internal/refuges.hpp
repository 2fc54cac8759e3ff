// SPDX-License-Identifier: Apache-2.0
// Outliving the daemon under systemd, which ends every process in a service's cgroup when the service stops.
#pragma once

#include <berth/start.hpp>

namespace berth {

/// Cgroups for processes that must outlive this one: a folder in each hierarchy where this one is in a service's
/// cgroup, and so none outside a service. `listing` is the text of /proc/self/cgroup.
Strings refuges_for(std::string_view listing, bool only_v2);

/// Those of this process. It fails if they cannot be made.
const Result<Strings>& refuges();

/// Moves another process to them. That takes milliseconds, since the kernel waits for an RCU grace period.
Result<> move_to_refuges(pid_t process);

/// Moves this process, which must have one thread, without that wait. It may go on under a new pid, as an orphan.
Result<> enter_refuges(const Strings& folders);

}  // namespace berth
