// What the plugin tells the launcher, in two messages on its first passed descriptor. The launcher answers only with
// the text of a failure; otherwise the socket closes when the workload's program is executed.
#pragma once

#include <berth/operations.hpp>

namespace berth::container {

struct ResourceLimit {
  std::string name;
  int resource = 0;
  Ulimit limit;

  void fields(auto& field) {
    field.required("name", name);
    field.required("resource", resource);
    field.required("limit", limit);
  }
};

struct DeviceNode {
  std::string path;
  uint32_t mode = 0;  ///< With the type's bits.
  int64_t number = 0;
  uint32_t gid = 0;
  std::string access = "rwm";

  void fields(auto& field) {
    field.required("path", path);
    field.required("mode", mode);
    field.required("number", number);
    field.optional("gid", gid);
  }
};

/// What every process of an instance is held to. It is saved, as `confinement_file` in the instance's folder, for exec.
struct Confinement {
  std::vector<ResourceLimit> limits;
  int64_t capabilities = 0;  ///< A bit for each.
  bool filtered = true;
  bool new_privileges = false;
  Strings groups;  ///< Beyond the user's own, by name or number.
  int oom_score_adj = 0;
  bool rare_sockets = false;  ///< The filter allows every socket family that Docker's does.

  void fields(auto& field) {
    field.optional("limits", limits);
    field.required("capabilities", capabilities);
    field.required("filtered", filtered);
    field.optional("new_privileges", new_privileges);
    field.optional("groups", groups);
    field.optional("oom_score_adj", oom_score_adj);
    field.optional("rare_sockets", rare_sockets);
  }
};
inline constexpr const char* confinement_file = "confinement.json";

/// What a container has in common with another, or with the node.
struct Shared {
  SharedFd network;     ///< A namespace. The launcher gets it in Go.
  SharedFd ipc;         ///< A namespace.
  SharedFd processes;   ///< A pidfd of a process in the PID namespace to join.
  SharedFd proc_mount;  ///< Detached, like the next.
  SharedFd shm_mount;
  SharedFd cgroup;  ///< Its own. Without a PID namespace to itself, only this says which processes end with it.

  void fields(auto& field) {
    field.optional("ipc", ipc);
    field.optional("processes", processes);
    field.optional("proc_mount", proc_mount);
    field.optional("shm_mount", shm_mount);
    field.optional("cgroup", cgroup);
  }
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
    field.required("start", start);
    field.required("folder", folder);
    field.required("layers", layers);
    field.optional("cgroup_tasks", cgroup_tasks);
    field.optional("cgroup_hierarchies", cgroup_hierarchies);
    field.required("devices", devices);
    field.required("confinement", confinement);
    field.optional("seccomp", seccomp);
    field.optional("volume_folders", volume_folders);
    field.optional("container", container);
    field.optional("lasting_folder", lasting_folder);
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

/// A volume's folder holds its content in this one, beside the backend's own notes.
inline constexpr const char* volume_content = "data";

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
