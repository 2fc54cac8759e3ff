// SPDX-License-Identifier: Apache-2.0
// What the backend tells the shim, on its first passed descriptor. The shim answers only with the text of a failure;
// otherwise the socket closes when the workload runs.
#pragma once

#include "runtime.hpp"
#include "support/container/cgroups.hpp"
#include "support/container/container_plan.hpp"

namespace berth::oci {

inline constexpr const char* shim_program = "berth-oci-shim";
inline constexpr const char* init_program = "berth-oci-init";

// The shim's one argument.
inline constexpr const char* start_command = "start";
inline constexpr const char* exec_command = "exec";
/// As a start. Afterwards the shim prints `trial_kept` if the init's `trial_file` has reached the root. It
/// keeps the container, and so its cgroup, until descriptor 4 hangs up.
inline constexpr const char* trial_command = "trial";

struct StartOrder {
  container::ContainerPlan plan;
  Runtime runtime;
  std::string bundle;
  std::string init;
  std::string cgroup;  ///< Its name, which also gives the container's.
  container::CgroupEntry entry;
  SharedFd members;  ///< The cgroup's folder.
  SharedFd compiled_filter;

  void fields(auto& field) {
    field.required("plan", plan);
    field.required("runtime", runtime);
    field.required("bundle", bundle);
    field.required("init", init);
    field.required("cgroup", cgroup);
    field.required("entry", entry);
    field.required("members", members);
    field.optional("compiled_filter", compiled_filter);
  }
};

/// Follows a StartOrder. The backend builds the network while the shim mounts the root.
struct NetworkOrder {
  SharedFd network;  ///< None keeps the node's.
  void fields(auto& field) { field.optional("network", network); }
};

struct ExecOrder {
  StartRequest command;  ///< Only the fields that an exec has too.
  SharedFd mounts;       ///< The mount namespace of the instance's shim. The bundle is there and nowhere else.
  std::string bundle;
  container::CgroupEntry entry;

  void fields(auto& field) {
    field.required("command", command);
    field.required("mounts", mounts);
    field.required("bundle", bundle);
    field.required("entry", entry);
  }
};

}  // namespace berth::oci
