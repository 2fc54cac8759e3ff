// From a controller's state to the engine's inputs.
#pragma once

#include "core/cluster/targets.hpp"
#include "core/placement/engine.hpp"

namespace berth {

/// The part of an order that any workload's spec decides.
Order order_for(const ClusterState& state, const std::string& kind, const std::string& project,
                const WorkloadSpec& spec, const Siting& siting, const std::string& digest);

/// The nodes that have any of these volumes. A name that ends in @ stands for all that begin with it.
Strings holders_of(const ClusterState& state, const Strings& volumes);
/// The same, for placing work. Where several nodes have one, a pin or an earlier placement must say which is meant.
Result<Strings> homes_of(const ClusterState& state, const Strings& volumes, const Siting& siting);

/// Asks the engine, unless the order is pinned to an agentless target. `refusals` are by node.
/// The placement `without` is taken to have ended.
Decision choose_sites(const ClusterState& state, const Targets& targets, const Order& order, const std::string& image,
                      const StringMap& refusals = {}, const Placement* without = nullptr);

/// Asks the gate about running it again where it is.
Result<> permit_again(const ClusterState& state, const Placement& placement);

/// Null unless the node offers it.
const BackendStatus* backend_on(const ClusterState& state, const std::string& node, const std::string& backend);

}  // namespace berth
