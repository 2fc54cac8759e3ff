// SPDX-License-Identifier: Apache-2.0
// Which devices an instance may open, in the form of each cgroup version.
#pragma once

#include "support/container/confinement.hpp"

namespace berth::container {

/// Lines for cgroup v1's devices.allow.
Strings device_allow_lines(const std::vector<DeviceNode>& devices);

/// Attaches the same rules to a cgroup v2 folder, as a BPF program.
Result<> attach_device_filter(int cgroup, const std::vector<DeviceNode>& devices);

}  // namespace berth::container
