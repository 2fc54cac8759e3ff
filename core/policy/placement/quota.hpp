// SPDX-License-Identifier: Apache-2.0
// What a project's tokens may take of a node or a cluster.
#pragma once

#include "core/model/job.hpp"
#include "core/model/service.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::policy {

/// What a project holds, or would.
struct Holding {
  Resources reserved;
  int64_t containers = 0;

  void add(const Resources& each, int count);
};

/// With every default filled in. `capacity` is that of all the nodes.
Quota quota_of(const DaemonConfig& config, const std::string& project, const Resources& capacity);
/// Fails if anything grows past the quota. What is already over it may stay so.
Result<> check_quota(const std::string& project, const Quota& quota, const Holding& before, const Holding& after);
/// The scope in which a token's job runs.
Result<std::string> scope_for(const std::string& project, const Quota& quota, const std::string& asked);

}  // namespace berth::policy
