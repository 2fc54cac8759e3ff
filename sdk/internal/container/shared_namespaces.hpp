// SPDX-License-Identifier: Apache-2.0
#pragma once

#include <berth/backend.hpp>

#include "support/container/container_plan.hpp"

namespace berth::container {

/// Refuses a request that asks for one kind of namespace in two ways, or that would rename the node.
Result<> check_sharing(const StartRequest& request);

/// Opens what the plan's start shares with other instances or with the node, and puts that in the plan. Where another
/// instance's network or IPC objects are the node's own, the start is marked as asking for those.
Result<> share_namespaces(const Host& host, const Call& call, ContainerPlan& plan);

/// Those that the launcher is to be started in.
std::vector<Namespace> new_namespaces(const StartRequest& request);

}  // namespace berth::container
