// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <set>

#include "support/container/cgroups.hpp"

namespace berth::checker {

/// The machine's cgroup hierarchies, also where this process has none mounted, as under `ip netns exec`.
class CgroupTrees {
 public:
  CgroupTrees();

  [[nodiscard]] bool empty() const { return roots_.empty(); }
  /// The folder of every cgroup, parents first.
  [[nodiscard]] std::set<std::string> folders() const;
  /// Removes the empty cgroups that have this in their paths.
  void remove_named(const std::string& part) const;

 private:
  Result<container::Cgroups> found_ = container::Cgroups::find({}, {});
  std::map<dev_t, std::string> roots_;
};

std::vector<pid_t> members_of_cgroup(const std::string& folder);

}  // namespace berth::checker
