// SPDX-License-Identifier: Apache-2.0
// The mounts that a workload asked for. They are made before the node's root is let go of, and attached after.
#pragma once

#include <functional>

#include "support/container/container_plan.hpp"
#include "support/container/root.hpp"

namespace berth::container {

struct DetachedMount {
  Fd mount;
  std::string target;
  const Tmpfs* tmpfs = nullptr;  ///< In place of `mount`: it is made when the folder that it covers can be seen.
};
using DetachedMounts = std::vector<DetachedMount>;

/// Call it while this process's mounts are still peers of the node's, or nothing could propagate.
Result<DetachedMounts> clone_binds(const Sandbox& sandbox);
/// Mounts the image on the plan's folder, and returns the mounts that are to go on top, in order. The folder `scratch`
/// may be mounted over.
Result<DetachedMounts> mount_image(const ContainerPlan& plan, const std::string& scratch,
                                   decltype(&mount_lasting_overlay) mount_lasting = mount_lasting_overlay);
/// `then` is given each target, before the next mount can cover anything there.
Result<> attach_mounts(int root, const DetachedMounts& mounts,
                       const std::function<Result<>(const std::string&)>& then = {});

}  // namespace berth::container
