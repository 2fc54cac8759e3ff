// SPDX-License-Identifier: Apache-2.0
// What a replica takes from other services of its project: their namespaces and their volumes.
#pragma once

#include "core/node/launch.hpp"

namespace berth::node {

/// The instance whose namespaces a borrower of this service would get now. Null if none runs.
const policy::Replica* lending_replica(const policy::ServiceMap& services, const std::string& project,
                                       const std::string& name);

/// Completes a request for a replica with this spec. Returns what its lenders have that a project's token may not, if
/// anything. Fails with Status::unavailable while a lender is not there.
Result<std::string> borrow_for(LaunchRequest& launch, const ReplicaSpec& spec, const policy::ServiceMap& services,
                               const NodeParts& parts);

/// Gives a standalone container the names and the variables of those that it is linked to, which must be running.
Result<> add_legacy_links(LaunchRequest& launch, const ServiceRecord& record, const policy::ServiceMap& services);

/// Whether a live replica of the project shares a namespace of this instance.
bool is_borrowed(const policy::ServiceMap& services, const std::string& project, const std::string& instance);

/// Whether an instance whose namespace it has joined has ended.
bool has_lost_a_lender(const policy::ServiceMap& services, const policy::Replica& replica);
/// Whether each service that it shares a namespace with has a replica to join.
bool can_rejoin(const policy::ServiceMap& services, const policy::Service& service, const policy::Replica& replica);

/// What a command inside this replica could get at beyond its project, if anything.
std::optional<std::string> reach_from_inside(const policy::ServiceMap& services, const policy::Replica& replica,
                                             const runtime::Containers& containers);

}  // namespace berth::node
