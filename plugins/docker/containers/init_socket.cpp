// SPDX-License-Identifier: Apache-2.0
#include "plugins/docker/containers/init_socket.hpp"

#include "support/files.hpp"

namespace berth::docker {

Result<std::unique_ptr<InitSocket>> InitSocket::open(std::string path) {
  Fd listener = BERTH_TRY(listen_unix(path, 0600));
  auto init = std::make_unique<InitSocket>(std::move(path), std::move(listener));
  // The init runs as the workload's user. Only root and that one container can reach the folder.
  if (::chmod(init->path_.c_str(), 0666) != 0) return cannot("open ", init->path_, " to the container");
  return init;
}

Result<Hello> InitSocket::meet(const Deadline& deadline) {
  BERTH_TRY(deadline.wait(listener_.get()));
  connection_.reset(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  listener_.reset();
  if (!connection_) return cannot("accept the container's init");
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) process_ = open_pidfd(peer.pid);
  return receive_as<Hello>(connection_.get(), deadline).within("the container's init");
}

}  // namespace berth::docker
