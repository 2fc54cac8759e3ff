// SPDX-License-Identifier: Apache-2.0
// A controller's services, as they follow from its tables.
#pragma once

#include "core/controller/state.hpp"
#include "core/policy/services/service.hpp"

namespace berth::controller {

using PlacementGroup = std::vector<const Placement*>;           ///< A service's, oldest first.
using PlacementGroups = std::map<std::string, PlacementGroup>;  ///< By its key. Every service has one.

PlacementGroups placement_groups(const ClusterState& state);
/// Whether its node has launched it.
bool has_instance(const Placement& placement);
/// A placement as if it were an instance, which is how core/policy sees it.
policy::Replica replica_from(const Placement& placement);

/// Null if the record no longer has it.
inline const Version* version_in(const ServiceRecord& record, const std::string& revision) {
  if (record.current.revision == revision) return &record.current;
  return record.previous && record.previous->revision == revision ? &*record.previous : nullptr;
}

/// The service as the node runs it on its own, if it does.
const LocalService* own_service(const NodeRecord& node, const ServiceRecord& record);

}  // namespace berth::controller
