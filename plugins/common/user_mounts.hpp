// The mounts that a workload asked for. They are made before the node's root is let go of, and attached after.
#pragma once

#include "plugins/common/plan.hpp"

namespace berth::container {

struct DetachedMount {
  Fd mount;
  std::string target;
  const Tmpfs* tmpfs = nullptr;  ///< In place of `mount`: it is made when the folder that it covers can be seen.
};
using DetachedMounts = std::vector<DetachedMount>;

/// Call it while this process's mounts are still peers of the node's, or nothing could propagate.
Result<DetachedMounts> clone_binds(const Sandbox& sandbox);
/// Adds the other kinds to the binds, and gives the order in which to attach them. The image must be mounted on the
/// plan's folder. Empty volumes are filled from it only if `seed` is set.
Result<DetachedMounts> prepare_mounts(const Plan& plan, DetachedMounts mounts, bool seed);
Result<> attach_mounts(int root, const DetachedMounts& mounts);

}  // namespace berth::container
