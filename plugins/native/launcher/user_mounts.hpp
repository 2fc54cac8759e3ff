// The mounts that a workload asked for. They are made before the node's root is let go of, and attached after.
#pragma once

#include <berth/start.hpp>

namespace berth::native {

struct DetachedMount {
  Fd mount;
  std::string target;
};

/// In the order in which to attach them.
Result<std::vector<DetachedMount>> prepare_mounts(const Sandbox& sandbox);
Result<> attach_mounts(int root, const std::vector<DetachedMount>& mounts);

}  // namespace berth::native
