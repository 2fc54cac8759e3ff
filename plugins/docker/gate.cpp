#include "plugins/docker/gate.hpp"

#include "support/files.hpp"
#include "support/launch.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace berth::docker {

Result<std::unique_ptr<Gate>> Gate::open(std::string path) {
  Fd listener = BERTH_TRY(listen_unix(path, 0600));
  auto gate = std::make_unique<Gate>(std::move(path), std::move(listener));
  // The init runs as the workload's user. Only root and that one container can reach the folder.
  if (::chmod(gate->path_.c_str(), 0666) != 0) return cannot("open ", gate->path_, " to the container");
  return gate;
}

Result<Hello> Gate::meet(const Deadline& deadline) {
  BERTH_TRY(deadline.wait(listener_.get()));
  connection_.reset(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  listener_.reset();
  if (!connection_) return cannot("accept the container's init");
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) process_ = open_pidfd(peer.pid);
  return receive_as<Hello>(connection_.get(), deadline).within("the container's init");
}

Result<> Gate::release(const Go& go, const Deadline& deadline) { return send_as(connection_.get(), go, deadline); }

Result<> Gate::await_execution(const Deadline& deadline) { return hear_witness(connection_.get(), deadline); }

void Gate::signal(int number) const { signal_pidfd(process_.get(), number); }

}  // namespace berth::docker
