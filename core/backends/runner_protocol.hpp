// The runner is started as `berth-plugin-runner inspect|serve LIBRARY`, with a socket to the daemon on descriptor 3.
// Its first message is a RunnerGreeting. To serve, it then receives an OpenRequest, and the socket becomes a
// CallChannel.
#pragma once

#include "core/backends/plugin.hpp"

namespace berth {

inline constexpr int runner_socket_fd = 3;

/// An upgrade replaces the runner's program while the old daemon may still start it.
inline constexpr int runner_protocol_version = 1;

struct RunnerGreeting {
  int version = runner_protocol_version;
  std::optional<PluginDescription> description;
  std::string refusal;

  void fields(auto& field) {
    field.required("version", version);
    field.optional("description", description);
    field.optional("refusal", refusal);
  }
};

}  // namespace berth
