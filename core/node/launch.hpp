// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/network/name_files.hpp"
#include "core/node/parts.hpp"

namespace berth::node {

/// A backend may have to pull or load the image.
inline constexpr std::chrono::minutes prepare_time{30};

/// What a replica has from the running ones whose namespaces it shares.
struct Borrowed {
  std::string network_of;
  std::string pid_of;
  std::string ipc_of;
  std::string hostname;
  StartRequest network;  ///< As much of the lender's request as its name files follow from.
};

struct LaunchRequest {
  std::string id;
  WorkloadSpec spec;
  /// The host's copy of the image, or why there is none. A backend that keeps its own images can do without.
  Result<std::pair<images::ImageRecord, images::ImageHandle>> image = Error{};
  std::optional<Streams> streams;  ///< Used if the backend can.
  std::string project;
  std::string own_volumes;  ///< What the names of a replica's unnamed volumes begin with. A job has none.
  network::NameSettings names;
  network::Link link;            ///< But for its addresses.
  std::string pinned_digest;     ///< What the image's name meant when the service was applied.
  std::string trusted_as;        ///< The image whose signatures count, where a build has added to it.
  OwnNetworking own_networking;  ///< Used if the backend is not on berth's network.
  StringMap labels;
  Tier tier = Tier::trusted;  ///< Of this node, to whoever asks.
  bool trial = false;         ///< Nothing will be started, so no address is leased.
  bool for_files = false;     ///< Of a trial: only its files are wanted, even if it could not be started.
  Defaults defaults = Defaults::strict;
  std::string platform;  ///< The one that was asked for. It counts only while the image is missing.
  // The rest is for a replica. A job has no container on record.
  std::string container;
  std::string volume_tag;
  StringMap file_sources;
  std::string container_name;
  Borrowed borrowed;
  std::vector<policy::AddressRequest> addresses;
  std::set<Address> reserved;  ///< For the services that ask for them.
};

/// The host's copy of the image that the spec names, for the platform asked for or else one that can be run. Call it on
/// the loop's thread.
Result<std::pair<images::ImageRecord, images::ImageHandle>> find_image(const NodeParts& parts, const WorkloadSpec& spec,
                                                                       const std::string& platform);

/// The platform that its backend must run. Empty if that is not known.
inline const std::string& platform_of(const LaunchRequest& launch) {
  return launch.image ? launch.image->second->platform : launch.platform;
}

/// For one replica of a service, but for its ids, image and group, and what it borrows.
LaunchRequest replica_request(const ServiceRecord& service, const ReplicaSpec& spec, int replica);

/// All that is needed to record an instance and start it. It holds an address, which the caller must release if it
/// does neither.
struct LaunchPlan {
  InstanceRecord record;
  StartRequest request;
  images::ImageHandle image;
  ImageConfig config;
  bool can_exec = false;
  bool address_reused = false;
  runtime::VolumeLocks::Claim volumes;
  Mounts mounts;  ///< The request's, but a bind of Docker's socket has the source that the user wrote.
};

inline bool on_own_network(const StartRequest& request) {
  return !request.network && !request.network_none && !request.network_host && request.network_of.empty();
}

/// Takes a workload through the checks before its start: backend, image, trust, features, address, preflight. It waits
/// for volumes that are locked, and may fail with `image_missing`. Call it on the loop's thread.
void plan_launch(const NodeParts& parts, LaunchRequest launch, std::function<void(Result<LaunchPlan>)> done);

}  // namespace berth::node
