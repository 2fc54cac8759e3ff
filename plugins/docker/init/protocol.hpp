// SPDX-License-Identifier: Apache-2.0
// What the plugin and berth-docker-init say to each other, as messages (support/sockets.hpp).
//
// The init is run as `PROGRAM SOCKET COMMAND...`. It connects to that socket, says Hello, and runs nothing until it
// hears Go. A container keeps the init that it began with, so fields may be added and none may change.
#pragma once

#include <berth/start.hpp>
#include "internal/fields.hpp"

namespace berth::docker {

/// Where a container has the init, and the folder of its sockets.
inline constexpr const char* init_path = "/.berth-init";
inline constexpr const char* sockets_path = "/.berth";
/// Any other socket is that of an exec. Its command is killed when the connection closes.
inline constexpr std::string_view start_socket = "start";

inline constexpr int init_protocol_version = 1;

struct Hello {
  int version = init_protocol_version;
  SharedFd network_namespace;
  SharedFd root;
  SharedFd mount_namespace;
  SharedFd uts_namespace;

  void fields(auto& field) {
    field.required("version", version);
    BERTH_FIELDS(field.optional, network_namespace, root, mount_namespace, uts_namespace);
  }
};

struct Go {
  SharedFd reports;  ///< A file for the start reports of support/launch.hpp.
  std::optional<TerminalSize> tty;
  bool no_init = false;
  std::string working_dir;     ///< To enter again, since a mount may have covered it.
  std::optional<Strings> env;  ///< In place of the container's, but for what the engine itself adds.

  void fields(auto& field) { BERTH_FIELDS(field.optional, reports, tty, no_init, working_dir, env); }
};

}  // namespace berth::docker
