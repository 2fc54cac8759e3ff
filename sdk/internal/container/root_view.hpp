// SPDX-License-Identifier: Apache-2.0
// A container's files, as a tree of mounts that is attached nowhere and goes with its descriptor. Any thread.
#pragma once

#include "support/container/container_plan.hpp"

namespace berth::container {

/// What the workload would see if it were started. The plan's folder is any that exists, and is left as it is. With a
/// lasting folder, hold its lock until the tree is closed; without one, what is written to the root is lost.
Result<Fd> view_stopped(ContainerPlan plan, bool with_mounts);

/// What is at `path` in the mount namespace of a running instance, given as such or as a pidfd. Fails with
/// Status::conflict if that has ended, or has yet to enter its root.
Result<Fd> view_running(int mounts, const std::string& path, bool with_mounts);

/// Of the mount at the top only.
Result<> make_view_read_only(int view);

}  // namespace berth::container
