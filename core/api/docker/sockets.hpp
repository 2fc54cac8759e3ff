// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/api/docker/routes.hpp"
#include "core/rpc/acceptor.hpp"

namespace berth::api::docker {

/// The sockets on which a node serves Docker's API. It must outlive the loop's run.
class Sockets {
 public:
  Sockets(EventLoop& loop, engine::Engine& engine) : loop_(loop), engine_(engine) {}

  /// Makes the node's own two, unless its file turns them off. A default place that cannot be had is only logged.
  Result<> listen(const NodeConfig& config);
  /// Call it on the loop's thread, or before that runs.
  void serve(Fd listener, Reach reach);
  void remove() const;

 private:
  EventLoop& loop_;
  engine::Engine& engine_;
  Strings paths_;
  std::deque<rpc::Acceptor> acceptors_;
};

}  // namespace berth::api::docker
