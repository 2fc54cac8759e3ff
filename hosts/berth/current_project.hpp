// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/config/compose/compose.hpp"
#include "hosts/berth/front/client.hpp"

namespace berth {

/// With this process's environment.
config::ComposeOptions in_this_environment(config::ComposeOptions options);

/// The project in which a command's service and volume names are looked for: that of -p, or else that of
/// COMPOSE_PROJECT_NAME or of the Compose file that `apply` would read here, or else any.
class CurrentProject {
 public:
  static Result<CurrentProject> of(const Client& client);

  struct Volume {
    std::string name;
    Query query;  ///< For a request about it.
  };
  /// What the daemon calls the volume that has this key or name in the Compose file. If the file cannot be read, it
  /// fails only for a volume that may be `created`, since another would be made in its place.
  Result<Volume> volume(const std::string& name, bool created);

  Client client;  ///< Acts in that project.

 private:
  bool implied_ = false;
  std::optional<Result<config::ComposeProject>> file_;
};

}  // namespace berth
