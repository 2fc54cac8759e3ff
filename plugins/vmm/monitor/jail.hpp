// SPDX-License-Identifier: Apache-2.0
// What confines a monitor, beyond the namespaces and the cgroup that it is started in.
#pragma once

#include <berth/result.hpp>

namespace berth::vmm {

/// Moves to an empty root, and becomes this user with no capabilities. The process must have one thread.
Result<> give_up_privileges(uint32_t user);

/// Kills the process if any of its threads makes a system call that running a guest does not need.
Result<> restrict_system_calls();

}  // namespace berth::vmm
