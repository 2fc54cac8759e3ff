// A controller's networks and volumes, which are the whole cluster's.
#pragma once

#include "core/cluster/state.hpp"
#include "core/node/resolution.hpp"

namespace berth {

/// With the volumes that nodes last reported, and those of what has been placed since.
Inventory inventory_of(const ClusterState& state);
/// Inside a transaction, once.
void store_catalog(ClusterState& state, Catalog next);

}  // namespace berth
