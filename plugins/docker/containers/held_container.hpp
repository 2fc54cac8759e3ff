// SPDX-License-Identifier: Apache-2.0
// What the engine cannot be asked for, and is done inside a container on a local one while its init is held back.
#pragma once

#include "plugins/docker/init/protocol.hpp"

namespace berth::docker {

struct HeldContainer {
  const StartRequest& request;
  const Hello& hello;
  Strings mount_targets;   ///< Of all that the engine has mounted for it.
  bool first_run = false;  ///< The container has just been made.
};

/// Gives it its volumes' subpaths, its tmpfs modes, and a host name of its own on another's network.
Result<> complete(const HeldContainer& held);

}  // namespace berth::docker
