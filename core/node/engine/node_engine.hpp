// SPDX-License-Identifier: Apache-2.0
// A node's implementation of core/engine.
#pragma once

#include "core/engine/engine.hpp"
#include "core/node/agent/cluster_member.hpp"

namespace berth::node {

std::unique_ptr<engine::Engine> make_node_engine(Node& node, ClusterMember& member);

/// For a controller's `admin` call, or a signal. `reread` gives the node's file as it is now.
Result<Json> administer(engine::Engine& engine, Node& node, ClusterMember& member, rpc::AdminAction action,
                        const std::function<Result<NodeConfig>()>& reread);

/// What each of its interfaces works with.
struct NodeAccess {
  Node& node;
  ClusterMember& member;
};
std::unique_ptr<engine::ServiceApi> make_service_api(engine::Engine& engine, NodeAccess access);
std::unique_ptr<engine::ReplicaApi> make_replica_api(engine::Engine& engine, NodeAccess access);
std::unique_ptr<engine::JobApi> make_job_api(engine::Engine& engine, NodeAccess access);
std::unique_ptr<engine::VolumeApi> make_volume_api(engine::Engine& engine, NodeAccess access);
std::unique_ptr<engine::BuildApi> make_build_api(engine::Engine& engine, Node& node);
std::unique_ptr<engine::ContainerApi> make_container_api(engine::Engine& engine, Node& node);
std::unique_ptr<engine::ContainerFilesApi> make_container_files_api(Node& node);
std::unique_ptr<engine::ContainerStreamsApi> make_container_streams_api(Node& node);

}  // namespace berth::node
