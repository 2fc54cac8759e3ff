// SPDX-License-Identifier: Apache-2.0
#include "core/api/docker/sockets.hpp"

#include "core/api/http/server.hpp"
#include "core/base/log.hpp"
#include "core/model/settings/docker_sockets.hpp"

namespace berth::api::docker {

Result<> Sockets::listen(const NodeConfig& config) {
  const std::string full = docker_socket_of(config);
  if (full.empty()) return {};
  for (const auto& [path, reach] : {std::pair(full, Reach::full), std::pair(read_only_form_of(full), Reach::viewer)}) {
    auto listener = listen_privately(path).within("api.docker_socket");
    if (!listener && config.docker_socket) return listener.error();
    if (!listener) {
      log::warning("Docker's API is not served: ", listener.error().message);
      break;
    }
    paths_.push_back(path);
    serve(listener.take(), reach);
  }
  return {};
}

void Sockets::serve(Fd listener, Reach reach) {
  rpc::Acceptor& acceptor = acceptors_.emplace_back(max_connections);
  acceptor.adopt(std::move(listener));
  const auto serve_client = [this, reach](Fd socket) {
    for (Connection connection(std::move(socket)); serve_request(connection, engine_, reach);) continue;
  };
  acceptor.start(loop_, serve_client,
                 response_head(503, {{"Connection", "close"}}) +
                     error_message(fail(Status::unavailable, "the daemon has too many connections")).text());
}

void Sockets::remove() const {
  for (const std::string& path : paths_) ::unlink(path.c_str());
}

}  // namespace berth::api::docker
