// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/images/images.hpp"
#include "core/rpc/protocol.hpp"
#include "core/trust/keys.hpp"
#include "core/trust/trust.hpp"
#include "support/connection.hpp"

namespace berth::rpc {

/// What a controller shares with a node that runs inside it. Such a node leaves the machine's network alone.
struct SharedServices {
  std::string id;
  const trust::Identity& identity;
  store::Store& store;
  images::Images& images;
  trust::Trust& trust;
};

/// An agentless target: a node with one backend, in the controller's process, and called without signatures.
class EmbeddedNode {
 public:
  virtual ~EmbeddedNode() = default;
  /// For the methods that need no stream. On the loop's thread.
  virtual void handle(const NodeCall& call, const std::function<void(Result<Json>)>& reply) = 0;
  /// Blocks.
  virtual void serve_tunnel(Connection& connection, const TunnelRequest& request) = 0;
  /// Once the loop has stopped.
  virtual void close() = 0;
};

/// Starts one, which must last as long as the loop runs.
using EmbedNode = std::function<Result<EmbeddedNode*>(NodeConfig, const SharedServices&)>;

}  // namespace berth::rpc
