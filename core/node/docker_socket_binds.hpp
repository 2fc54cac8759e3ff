// SPDX-License-Identifier: Apache-2.0
// Docker's API inside containers. A bind holds a socket's inode, and the node's own sockets are made anew at each
// start. So containers get a second pair, which berth-holder keeps listening while the daemon is away.
#pragma once

#include "core/base/event_loop.hpp"
#include "core/model/backend_status.hpp"
#include "core/model/settings/node_config.hpp"

namespace berth::node {

enum class SocketForm { full, read_only };

/// The form of berth's API that a bind of `source` asks for, if any. It may ask for one that is turned off.
std::optional<SocketForm> socket_form_for(const std::string& source, const NodeConfig& config);

/// It makes and starts nothing until a bind asks for it. Use it on the loop's thread, or while that does not run.
class DockerSocketBinds {
 public:
  using Serve = std::function<void(Fd listener, SocketForm form)>;

  DockerSocketBinds(EventLoop& loop, const NodeConfig& config, const std::string& helper_dir);

  /// Takes over the sockets of an earlier daemon. Without this call, or with api.docker_socket off, binds are refused.
  void serve_with(Serve serve);
  /// Points those binds that ask for the API at its sockets. A trial is only checked.
  Result<> redirect(Sandbox& sandbox, const BackendStatus& backend, bool trial);
  /// Ends the holder, even an earlier daemon's. A container that still has a socket cannot use it again.
  void end();

 private:
  [[nodiscard]] std::string path_of(SocketForm form) const;
  [[nodiscard]] Result<> check(const BackendStatus& backend) const;
  Result<> open();
  Result<std::vector<SharedFd>> connect();
  Result<> start_holder(const std::vector<SharedFd>& sockets);
  Result<> serve_held(std::vector<SharedFd> sockets);
  void replace_holder();

  EventLoop& loop_;
  const NodeConfig& config_;
  std::string program_;
  std::string folder_;
  Serve serve_;
  std::vector<SharedFd> sockets_;  ///< By form, once they are served.
  SharedFd holder_;
  EventLoop::Ticket retry_;
};

}  // namespace berth::node
