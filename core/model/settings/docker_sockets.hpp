// SPDX-License-Identifier: Apache-2.0
// Where a node serves Docker's API.
#pragma once

#include "core/model/settings/node_config.hpp"
#include "support/files.hpp"

namespace berth {

inline bool is_dockers_usual_socket(std::string_view path) {
  return path == "/var/run/docker.sock" || path == "/run/docker.sock";
}

/// Empty if it is off. Docker's own place is taken only on request.
inline std::string docker_socket_of(const NodeConfig& config) {
  const std::string beside = parent_of(config.socket) + "/docker.sock";
  return config.docker_socket.value_or(is_dockers_usual_socket(beside) || beside == config.socket ? "" : beside);
}

/// NAME-read-only.sock, for NAME.sock.
inline std::string read_only_form_of(std::string_view socket) {
  constexpr std::string_view suffix = ".sock";
  return cat(socket.substr(0, socket.size() - (socket.ends_with(suffix) ? suffix.size() : 0)), "-read-only", suffix);
}

}  // namespace berth
