// The mounts that a workload asked for. They are made before the node's root is let go of, and attached after.
#pragma once

#include "support/container/plan.hpp"

namespace berth::container {

struct DetachedMount {
  Fd mount;
  std::string target;
};

/// In the order in which to attach them. The image must already be mounted on the plan's folder.
Result<std::vector<DetachedMount>> prepare_mounts(const Plan& plan);
Result<> attach_mounts(int root, const std::vector<DetachedMount>& mounts);

}  // namespace berth::container
