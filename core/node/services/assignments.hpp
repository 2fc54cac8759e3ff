// SPDX-License-Identifier: Apache-2.0
// The services that a controller places on this node. Their records are derived from its assignments.
#pragma once

#include "core/node/services/service_table.hpp"

namespace berth::node {

/// Chooses its published ports. Fails if one is taken, or if the service is the node's own.
Result<> choose_ports(const policy::ServiceMap& services, const NetworkSync& network, Assignment& assignment);
/// Acts on one that is new or has changed. It must already be stored.
void follow_assignment(ServiceTable& services, const Assignment& assignment);
/// Forgets one that has no instance left.
void drop_assignment(ServiceTable& services, const Assignment& assignment);
/// Hands one of the node's own services over, with its instances, in one commit. They lack their versions until then.
Result<> hand_over(ServiceTable& services, store::Store& store, std::vector<Assignment>& assignments,
                   const std::string& fingerprint);

}  // namespace berth::node
