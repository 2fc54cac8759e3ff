// SPDX-License-Identifier: Apache-2.0
// From a controller's state to the scheduler's inputs.
#pragma once

#include "core/controller/nodes/node_monitor.hpp"
#include "core/policy/placement/scheduler.hpp"

namespace berth::controller {

/// The part of a request that any workload's spec decides.
policy::ScheduleRequest basic_request(const ClusterState& state, const std::string& kind, const std::string& project,
                                      const WorkloadSpec& spec, const PlacementConstraints& constraints,
                                      const std::string& digest, const std::string& platform);

/// The nodes that have any of these volumes. A name that ends in @ stands for all that begin with it.
Strings holders_of(const ClusterState& state, const Strings& volumes);
/// The same, for placing work. Where several nodes have one, a pin or an earlier placement must say which is meant.
Result<Strings> homes_of(const ClusterState& state, const Strings& volumes, const PlacementConstraints& constraints);

/// Asks the scheduler, unless the request is pinned to an agentless target. `refusals` are by node.
/// The placement `without` is taken to have ended.
policy::Decision choose_nodes(const ClusterState& state, const NodeMonitor& nodes,
                              const policy::ScheduleRequest& request, const std::string& image,
                              const StringMap& refusals = {}, const Placement* without = nullptr);

/// Checks the trust rules for running it again where it is.
Result<> permit_again(const ClusterState& state, const Placement& placement);

/// Whether the node is known not to match. Of a backend that is away, nothing is known.
bool rules_out(const PlacementConstraints& constraints, const NodeInfo& info);

/// Null unless the node offers it.
const BackendStatus* backend_on(const ClusterState& state, const std::string& node, const std::string& backend);

/// An image, as far as placing it goes.
struct ImageTraits {
  ImageId id;
  std::string platform;
  ImageConfig config;
};

}  // namespace berth::controller
