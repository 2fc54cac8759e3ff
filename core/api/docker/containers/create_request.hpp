// SPDX-License-Identifier: Apache-2.0
// What a request to create a container asks for. All of it is pure. Each setting is honoured or refused, but one that
// is unknown, or has its zero value, asks for nothing.
#pragma once

#include "core/api/docker/fields.hpp"
#include "core/model/service_state.hpp"

namespace berth::api::docker {

/// A container's place on one network.
struct EndpointRequest {
  Membership membership;
  StringMap links;  ///< From an alias to a container's name.
  std::string mac_address;
  Json shown;  ///< What else it said.
};

/// The parts of a request that name other things are left for the caller to find.
struct CreateRequest {
  ServiceSpec spec;
  Standalone standalone;
  std::map<std::string, EndpointRequest> endpoints;  ///< By a network's name or id.
  std::map<std::string, VolumeSpec> volumes;         ///< By name. A mount with no name is for an anonymous one.
  std::map<std::string, VolumeSpec> anonymous;       ///< By target, where the request describes it.
  Strings covered_paths;                             ///< Those that get an anonymous volume, unless they have a mount.
  std::vector<VolumesFrom> volumes_from;
  StringMap links;
  bool publish_all = false;
  Strings warnings;
  // The settings that were taken, in the client's words.
  Json config;
  Json host_config;
};

Result<CreateRequest> read_create_request(const Json& body);

Result<EndpointRequest> read_endpoint(const Fields& settings);
/// The driver's name and options.
Result<> read_volume_driver(VolumeSpec& volume, const std::string& driver, const StringMap& options);
/// HostConfig's mounts of all kinds.
Result<> read_mounts(const Fields& host, CreateRequest& request);
/// The limits and the restart policy, as creation and update have them. What is not given stays as it is. `shown` has
/// what was said before, and gets what is said now.
Result<> read_resources(const Fields& host, ReplicaSpec& spec, ServicePolicy& policy, Json& shown);

/// That of `ConsoleSize`.
std::optional<TerminalSize> terminal_size_in(const Fields& fields);
/// Fails if any of these settings, which berth does not have, asks for something.
Result<> refuse_settings(const Fields& fields, std::string_view names);
/// Copies those of these settings that are there.
void keep_settings(const Fields& fields, std::string_view names, Json& shown);

}  // namespace berth::api::docker
