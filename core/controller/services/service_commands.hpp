// SPDX-License-Identifier: Apache-2.0
// What users ask of a controller's services, besides an apply.
#pragma once

#include "core/controller/services/replica_scheduler.hpp"
#include "core/policy/services/dependencies.hpp"

namespace berth::controller {

/// Inside a transaction.
void begin_removal(ClusterState& state, const std::string& key);
/// With no name, the whole project. Returns their keys.
Result<Strings> remove_services(ClusterState& state, const std::string& project, const std::string& name);
/// Fails if that has to wait for a node that does not answer.
Result<bool> services_are_removed(const ServiceParts& parts, const Strings& keys);

/// For one replica, or with none for all. Returns the names of the services that it affects.
Result<Strings> command_service(ServiceParts& parts, policy::Command what, const ServiceRecord& service,
                                std::optional<int> replica);

/// From what was last heard. An empty project means all.
std::vector<ServiceStatus> service_statuses(ServiceParts& parts, const std::string& project);

}  // namespace berth::controller
