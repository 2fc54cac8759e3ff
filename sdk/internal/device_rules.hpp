// SPDX-License-Identifier: Apache-2.0
// Which devices an instance may open, in the form of each cgroup version.
#pragma once

#include "support/container/confinement.hpp"

namespace berth::container {

struct DeviceRule {
  static constexpr int any = -1;

  bool block = false;
  int major = any;
  int minor = any;
  std::string access;
};

/// From the form of `start`'s device_rules.
Result<std::vector<DeviceRule>> parse_device_rules(const Strings& texts);

/// Those that every instance has, those for its devices, and `more`.
Result<std::vector<DeviceRule>> device_rules_for(const std::vector<DeviceNode>& devices, const Strings& more);

/// Lines for cgroup v1's devices.allow.
Strings device_allow_lines(const std::vector<DeviceRule>& rules);

/// Attaches the same rules to a cgroup v2 folder, as a BPF program.
Result<> attach_device_filter(int cgroup, const std::vector<DeviceRule>& rules);

}  // namespace berth::container
