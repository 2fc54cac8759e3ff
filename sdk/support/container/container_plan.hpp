// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "support/container/confinement.hpp"

namespace berth::container {

/// What a container has in common with another, or with the node.
struct Shared {
  SharedFd network;     ///< A namespace. It is not sent with the rest, so that it can be made meanwhile.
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

/// A start request with its names looked up: all that a launcher needs to build the container.
struct ContainerPlan {
  StartRequest start;
  std::string folder;  ///< Empty, and the instance's own.
  Strings layers;      ///< Lowest first.
  std::vector<DeviceNode> devices;
  Confinement confinement;
  Strings volume_folders;      ///< One for each of the start's volumes.
  std::string lasting_folder;  ///< Holds the writable layer of a lasting root. Without one, `folder` does.
  Shared shared;
  std::shared_ptr<const void> root_hold;  ///< Not sent. Until it goes, calls on the lasting root's files wait.

  void fields(auto& field) {
    field.required("start", start);
    field.required("folder", folder);
    field.required("layers", layers);
    field.required("devices", devices);
    field.required("confinement", confinement);
    field.optional("volume_folders", volume_folders);
    field.optional("lasting_folder", lasting_folder);
    field.required("shared", shared);
  }
};

}  // namespace berth::container
