// SPDX-License-Identifier: Apache-2.0
// From a start request to the engine's description of a container. Nothing here acts.
#pragma once

#include "plugins/docker/images.hpp"

namespace berth::docker {

/// A file or folder of the backend's that a container mounts.
struct OwnFile {
  std::string source;
  std::string target;
  bool writable = false;
};

/// What has been made ready for a container.
struct Provisions {
  EngineImage image;
  bool local = false;  ///< It runs berth's init, and is off the engine's networks.
  std::vector<OwnFile> own_files;
  Strings lacking_capabilities;  ///< The machine's, as when it is itself a container.
  StringMap lenders;             ///< The container of each instance whose namespace it shares.
};

/// Refuses what the engine would misread.
Result<> check_request(const StartRequest& request);

/// The body of POST /containers/create.
Json container_config(const Owner& owner, const StartRequest& request, const Provisions& provisions);
/// The same for a container whose making fills these binds' sources from the image.
Json seeding_config(const Owner& owner, const std::string& id, const std::string& image,
                    const std::vector<Bind>& binds);

/// The same for a root's draft, which has only the files and the mounts of the request.
Json draft_config(const Owner& owner, const StartRequest& request, const std::string& image);

/// The body of POST /containers/NAME/update that gives a container these limits, or null if it has them. It does not
/// lift a cpuset.
Json limit_changes(const Json& inspected, const Sandbox& limits);
bool has_environment(const Json& inspected, const Strings& env);

Strings mount_targets(const Json& config);
/// Whether a root's container has the namespaces and mounts of `config`. The engine cannot change them.
bool can_run_as(const Json& inspected, const Json& config);

bool has_subpaths(const Sandbox& sandbox);
/// Where, beside the init's sockets, the engine mounts the volume of this index when only a subpath is wanted.
inline std::string whole_volume_name(size_t index) { return cat("volume-", index); }

/// For joining a network.
Json endpoint_config(const OwnNetwork& network);

}  // namespace berth::docker
