// From a start request to the engine's description of a container, and from its report back. Nothing here acts.
#pragma once

#include <berth/operations.hpp>

#include "plugins/docker/owner.hpp"

namespace berth::docker {

/// What has been made ready for a container.
struct Provisions {
  std::string image;             ///< The engine's id for it.
  bool local = false;            ///< It runs berth's init, and is off the engine's networks.
  std::vector<Bind> own_files;   ///< The backend's, all read-only.
  Strings lacking_capabilities;  ///< The machine's, as when it is itself a container.
};

/// The body of POST /containers/create.
Json container_config(const Owner& owner, const StartRequest& request, const Provisions& provisions);

/// For joining a network.
Json endpoint_config(const OwnNetwork& network);

/// What the start reports of support/launch.hpp say. Before them comes a line of our own, "boot ID".
struct StartReports {
  bool kept = false;  ///< Without this, their silence proves nothing.
  bool of_this_boot = false;
  bool executing = false;
  std::optional<ExitRecord> failure;

  static StartReports parse(std::string_view text, std::string_view boot);
};

bool runs_our_init(const Json& inspected);

/// From GET /containers/NAME/json.
ListedInstance describe(const std::string& id, const Json& inspected, const StartReports& reports);

}  // namespace berth::docker
