// SPDX-License-Identifier: Apache-2.0
// What the plugin tells the launcher, in two messages on its first passed descriptor. The launcher answers only with
// the text of a failure; otherwise the socket closes when the workload's program is executed.
#pragma once

#include "internal/fields.hpp"
#include "support/container/container_plan.hpp"
#include "support/container/volume_seed.hpp"

namespace berth::container {

/// Where a Confinement is saved for exec, in the instance's folder.
inline constexpr const char* confinement_file = "confinement.json";

struct Plan : ContainerPlan {
  std::vector<SharedFd> cgroup_tasks;  ///< The cgroup v1 files to join through.
  Strings cgroup_hierarchies;          ///< Those of cgroup v1 to show. None means cgroup v2.
  SharedFd seccomp;                    ///< A BPF program.
  SharedFd container;  ///< For an exec: a pidfd of the container to join. There is then no second message.

  void fields(auto& field) {
    ContainerPlan::fields(field);
    BERTH_FIELDS(field.optional, cgroup_tasks, cgroup_hierarchies, seccomp, container);
  }
};

/// But for its confinement and cgroup.
inline Plan plan_for_exec(const ExecRequest& request, SharedFd container) {
  Plan plan{.container = std::move(container)};
  std::tie(plan.start.argv, plan.start.env, plan.start.user, plan.start.working_dir, plan.start.tty) =
      std::tie(request.argv, request.env, request.user, request.working_dir, request.tty);
  return plan;
}

/// The second message. The plugin builds the network while the launcher builds the root.
struct Go {
  SharedFd network;  ///< None keeps the node's.
  void fields(auto& field) { field.optional("network", network); }
};

/// The launcher's argument when it is to join a container.
inline constexpr const char* exec_command = "exec";

/// Its argument when it shares_processes(). It is then started in the node's mount and PID namespaces.
inline constexpr const char* share_processes_command = "share-processes";

/// The launcher's one other use: `berth-init try-overlay FOLDER` prints what is wrong, if overlayfs cannot work there.
inline constexpr std::string_view try_overlay_command = "try-overlay";

}  // namespace berth::container
