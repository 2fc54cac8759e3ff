// What the plugin tells the launcher, in two messages on its first passed descriptor. The launcher answers only with
// the text of a failure; otherwise the socket closes when the workload's program is executed.
#pragma once

#include "internal/fields.hpp"
#include "support/container/confinement.hpp"
#include "support/container/volume_seed.hpp"

namespace berth::container {

/// Where a Confinement is saved for exec, in the instance's folder.
inline constexpr const char* confinement_file = "confinement.json";

/// What a container has in common with another, or with the node.
struct Shared {
  SharedFd network;     ///< A namespace. The launcher gets it in Go.
  SharedFd ipc;         ///< A namespace.
  SharedFd processes;   ///< A pidfd of a process in the PID namespace to join.
  SharedFd proc_mount;  ///< Detached, like the next.
  SharedFd shm_mount;
  SharedFd cgroup;  ///< Its own. Without a PID namespace to itself, only this says which processes end with it.

  void fields(auto& field) { BERTH_FIELDS(field.optional, ipc, processes, proc_mount, shm_mount, cgroup); }
};

inline bool shares_processes(const StartRequest& start) { return start.pid_host || !start.pid_of.empty(); }

struct Plan {
  StartRequest start;
  std::string folder;                  ///< Empty, and the instance's own.
  Strings layers;                      ///< Lowest first.
  std::vector<SharedFd> cgroup_tasks;  ///< The cgroup v1 files to join through.
  Strings cgroup_hierarchies;          ///< Those of cgroup v1 to show. None means cgroup v2.
  std::vector<DeviceNode> devices;
  Confinement confinement;
  SharedFd seccomp;            ///< A BPF program.
  Strings volume_folders;      ///< One for each of the start's volumes.
  SharedFd container;          ///< For an exec: a pidfd of the container to join. There is then no second message.
  std::string lasting_folder;  ///< Holds the writable layer of a lasting root. Without one, `folder` does.
  Shared shared;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, start, folder, layers);
    BERTH_FIELDS(field.optional, cgroup_tasks, cgroup_hierarchies);
    BERTH_FIELDS(field.required, devices, confinement);
    BERTH_FIELDS(field.optional, seccomp, volume_folders, container, lasting_folder);
    field.required("shared", shared);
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
