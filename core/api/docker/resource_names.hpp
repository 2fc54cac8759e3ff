// SPDX-License-Identifier: Apache-2.0
// What Docker's clients call networks and volumes.
#pragma once

#include "core/api/docker/request.hpp"

namespace berth::api::docker {

/// The annotation of a network whose name berth could not take as it is.
inline constexpr const char* name_annotation = "docker.name";

std::string name_of_network(const NetworkRecord& network);
/// `host` and `none`, which are modes and have no record, are among them.
Result<std::vector<engine::KnownNetwork>> all_networks(engine::Engine& engine);
bool is_network_mode(const NetworkRecord& network);
bool is_built_in(const NetworkRecord& network);
/// By its name, or any start of its id.
Result<engine::KnownNetwork> find_network(const std::vector<engine::KnownNetwork>& networks, const std::string& text);

/// Only its backend knows where a volume's data is, so one that is no folder of the node's has no Mountpoint.
Json shown_volume(const VolumeRecord& volume);

/// With Compose's, if a project's file declares it.
StringMap labels_of(const CatalogEntry& entry, std::string_view kind);
/// The JSON in an annotation, or null.
Json annotation_of(const CatalogEntry& entry, const std::string& name);

}  // namespace berth::api::docker
