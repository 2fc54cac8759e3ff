// SPDX-License-Identifier: Apache-2.0
// An OCI bundle from a start request: the mounted root, and the configuration that names it.
#pragma once

#include "support/container/container_plan.hpp"
#include "support/json.hpp"

namespace berth::container {

/// One of the workload's mounts, ready to be bound. The flags that it must keep are on it already.
struct StagedMount {
  std::string source;
  std::string target;  ///< With the image's links resolved.
  Propagation propagation = Propagation::none;
  bool is_tmpfs =
      false;  ///< New and empty, so a runtime could as well make its own with the same size, mode and owner.
};

struct MountedRoot {
  std::string bundle;  ///< A folder in memory. `rootfs` in it is the root, with nothing mounted below.
  std::string view;    ///< The root with the workload's mounts too, in which to look up users and programs.
  std::vector<StagedMount> mounts;  ///< In the order in which they apply.
};

/// Mounts the image on the plan's folder and the bundle on another, fills empty volumes, writes the files in /etc, and
/// makes the working folder and every mount point. Call it in a launcher that has a mount namespace of its own, and run
/// the runtime there. It changes the calling process's working folder.
Result<MountedRoot> mount_root(const ContainerPlan& plan, const std::string& bundle_folder);

struct OciOptions {
  std::string cgroup;  ///< From Cgroups::name_of(). Without it the runtime is given no cgroup and no limits.
  std::string init;  ///< A static program to bind at `oci_init_path`. It runs the workload, unless that has `no_init`.
  SharedFd compiled_filter;  ///< From SeccompFilters. crun then need not compile the profile's names.
};
inline constexpr const char* oci_init_path = "/.berth-init";

/// What config.json is to hold. The namespaces in `plan.shared` are named through this process's descriptors, so keep
/// them open until the runtime has made the container. Set `plan.shared.network` first, or it gets a new, empty
/// network.
Result<Json> oci_config(const ContainerPlan& plan, const MountedRoot& root, const OciOptions& options);

/// The `process` of a configuration, which a runtime's `exec --process` takes too. It uses the request's argv, env,
/// user, working_dir and tty.
Result<Json> oci_process(const StartRequest& request, const Confinement& confinement, const std::string& view);

/// Either of them as a runtime reads it. An unlimited ulimit is -1 in a Json, which has no number large enough.
std::string oci_text(const Json& config);

}  // namespace berth::container
