// What a replica takes from other services of its project: their namespaces and their volumes.
#pragma once

#include "core/node/launches.hpp"
#include "core/node/service_view.hpp"

namespace berth {

/// The instance whose namespaces a borrower of this service would get now. Null if none runs.
const Replica* lending_replica(const ServiceMap& services, const std::string& project, const std::string& name);

/// Completes an order for a replica with this spec. Returns what its lenders have that a project's token may not, if
/// anything. Fails with Status::unavailable while a lender is not there.
Result<std::string> borrow_for(LaunchOrder& order, const ReplicaSpec& spec, const ServiceMap& services,
                               const NodeParts& parts);

/// Whether a live replica of the project shares a namespace of this instance.
bool is_borrowed(const ServiceMap& services, const std::string& project, const std::string& instance);

/// Whether an instance whose namespace it has joined has ended.
bool has_lost_a_lender(const ServiceMap& services, const Replica& replica);
/// Whether each service that it shares a namespace with has a replica to join.
bool can_rejoin(const ServiceMap& services, const Service& service, const Replica& replica);

/// What a command inside this replica could get at beyond its project, if anything.
std::optional<std::string> reach_from_inside(const ServiceMap& services, const Replica& replica,
                                             const Containers& containers);

}  // namespace berth
