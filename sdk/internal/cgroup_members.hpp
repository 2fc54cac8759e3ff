// SPDX-License-Identifier: Apache-2.0
// Finding and ending what is in a cgroup of either version, and in those that a privileged workload has made below it.
#pragma once

#include <berth/fd.hpp>
#include <set>
#include <vector>

namespace berth {

std::set<pid_t> cgroup_members(int cgroup);

/// Leaves out those that have gone.
std::vector<pid_t> oldest_first(const std::set<pid_t>& processes);

/// Sends every process SIGKILL. Returns whether there was any.
bool kill_cgroup_members(int cgroup);

/// Removes those of the cgroups below it that are empty.
void remove_child_cgroups(int cgroup);

}  // namespace berth
