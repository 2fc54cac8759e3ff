// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <shared_mutex>

#include "plugins/docker/engine/owner.hpp"

namespace berth::docker {

/// The networks that a remote engine keeps for this node's projects. Any thread.
class Networks {
 public:
  using Hold = std::shared_lock<std::shared_timed_mutex>;

  Networks(Engine& engine, Owner owner) : engine_(engine), owner_(std::move(owner)) {}

  /// Makes those that are missing. The engine counts only running members, so keep the result until the container runs.
  Result<Hold> ensure(const std::vector<OwnNetwork>& networks, const Deadline& deadline);
  /// Joins all but the first, which the container was made with. One that has run before joins all `again`, since
  /// a network may have been made anew meanwhile.
  Result<> join(const std::string& container, const std::vector<OwnNetwork>& networks, bool again,
                const Deadline& deadline);
  /// Removes those that have no member, since an engine has room for only a few dozen.
  Result<> tidy(const Deadline& deadline);

 private:
  Engine& engine_;
  Owner owner_;
  std::shared_timed_mutex use_;
  std::timed_mutex making_;
};

}  // namespace berth::docker
