// SPDX-License-Identifier: Apache-2.0
// Requests that a controller makes of a node's API for its own client, each through a signed tunnel.
#pragma once

#include "core/controller/controller.hpp"
#include "core/engine/replica_api.hpp"
#include "support/http.hpp"

namespace berth::controller {

struct NodeRequest {
  std::string node;
  std::string method;
  std::string path;
  Query query;
  bool frames = false;
  std::string body;
  Reader* upload = nullptr;  ///< In place of the body.
  std::string decision;      ///< For a change.
};

struct NodeResponse {
  std::unique_ptr<Connection> connection;
  std::unique_ptr<HttpMessage> message;

  /// An error reply becomes an Error.
  [[nodiscard]] Result<Json> json() const;
  /// Fails unless the node has opened a stream of frames.
  [[nodiscard]] Result<> check_stream() const;
  /// Passes each frame of output to `take`, and returns the event that ends them.
  Result<Json> drain_output(const std::function<Result<>(Channel, std::string_view)>& take) const;
  /// Likewise to a client, and carries its input the other way. With `ends_input`, that ends when the client leaves.
  Result<Json> carry(engine::Client& client, bool ends_input = false) const;
};

class NodeClient {
 public:
  explicit NodeClient(Controller& controller) : controller_(controller) {}

  /// Returns once the response's head has come, whatever its status.
  Result<NodeResponse> open(const engine::Caller& caller, const NodeRequest& request);

 private:
  Result<std::unique_ptr<Connection>> connect(const NodeRequest& request, const rpc::TunnelRequest& tunnel);

  Controller& controller_;
  WorkerPool embedded_threads_{1024};
};

/// A request for logs, as the node's API takes it.
Query log_query(const engine::LogOptions& request);
/// For a node's part of a log that could not be had.
Error missing_lines(const Error& why);
inline constexpr std::chrono::milliseconds log_retry{100};

}  // namespace berth::controller
