// SPDX-License-Identifier: Apache-2.0
// What a daemon and a keeper say to each other, as messages (support/sockets.hpp).
//
// A keeper outlives the daemon that started it, so any later daemon must speak every earlier version. Fields may be
// added; a new kind of command needs a new version.
#pragma once

#include <berth/services.hpp>

#include "internal/fields.hpp"

namespace berth::keeper {

inline constexpr int keeper_protocol_version = 1;

/// The keeper is started with its first connection here.
inline constexpr int keeper_first_connection_fd = 3;

/// Files in a keeper's folder.
inline constexpr const char* keeper_socket_file = "socket";
/// Made, empty, before the workload is started, so its absence proves that nothing ran. At the end, an ExitRecord.
inline constexpr const char* keeper_exit_file = "exit";

/// The first message to a keeper. One for an exec has no folders and no listener. After it the keeper says that it is
/// idle, and takes another, until the connection closes.
struct KeeperOrder {
  SpawnRequest spawn;
  std::string folder;
  std::string log_folder;
  SharedFd listener;
  int64_t open_files = 0;  ///< The soft limit that the daemon had before it raised its own.
  Strings refuges;         ///< The cgroups in which it outlives the daemon's service.

  void fields(auto& field) {
    field.required("spawn", spawn);
    BERTH_FIELDS(field.optional, folder, log_folder, listener, open_files, refuges);
  }
};

/// Sent on each new connection, and on all of them when an instance ends.
struct KeeperStatus {
  int version = keeper_protocol_version;
  int pid = 0;
  std::optional<ExitRecord> exit;
  SharedFd process;  ///< A pidfd, while it runs.
  bool idle = false;

  void fields(auto& field) {
    BERTH_FIELDS(field.required, version, pid);
    BERTH_FIELDS(field.optional, exit, process, idle);
  }
};

/// Has no reply.
struct KeeperCommand {
  int signal = 0;
  std::optional<Streams> attach;

  void fields(auto& field) { BERTH_FIELDS(field.optional, signal, attach); }
};

}  // namespace berth::keeper
