// SPDX-License-Identifier: Apache-2.0
// What the kernel says, for the cases that must not take the backend's word.
#pragma once

#include <berth/start.hpp>

namespace berth::checker {

/// The processes that were started with an instance's environment. Those inside a VM or on another machine are unseen.
std::vector<pid_t> processes_of(const std::string& instance);
/// This process's own, without those that have ended.
std::vector<pid_t> children();
/// The mount points in or under a folder.
Strings mounts_in(const std::string& folder);
/// The disk space that a tree takes.
int64_t bytes_in(const std::string& folder);
/// How many entries /proc/PID/`folder` has.
size_t count_of(pid_t process, std::string_view folder);

/// Kills every descendant of this process, which must be a subreaper.
void end_descendants();

}  // namespace berth::checker
