// SPDX-License-Identifier: Apache-2.0
// The networks and volumes of a container that belongs to no project, and so calls each by its full name.
#pragma once

#include "core/policy/resources/catalog.hpp"

namespace berth::policy {

/// Marks a volume that was made for one container.
inline constexpr const char* anonymous_volume_label = "com.docker.volume.anonymous";
/// Gives it that label, and a name of 64 random digits.
void make_anonymous(VolumeSpec& volume);

/// Gives each mount its volume, and adds those that are missing to the catalog, as `declared` has them by name. A
/// mount that names its project is left as it is. `held` are the keys of what backends hold.
Result<> resolve_standalone_volumes(ServiceSpec& spec, const std::map<std::string, VolumeSpec>& declared,
                                    Catalog& catalog, const Strings& held);

/// Of `asked`, only the aliases and the addresses count.
Result<> join_network(ReplicaSpec& spec, ServicePolicy& policy, const NetworkRecord& network, Membership asked);
/// A container that has left all others is on one of its own, which has its id as a name and leads nowhere.
Result<> leave_network(ReplicaSpec& spec, const std::string& container, const NetworkRecord& network);
/// Fails if one of its networks has been removed, or has been made again and cannot give what was asked for.
Result<> rejoin_networks(ReplicaSpec& spec, ServicePolicy& policy, const Catalog& catalog);

}  // namespace berth::policy
