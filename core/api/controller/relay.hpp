// Requests that a controller makes of a node's API for its own client, each through a signed tunnel.
#pragma once

#include "core/api/node/node_daemon.hpp"
#include "core/cluster/controller.hpp"
#include "core/cluster/splice.hpp"
#include "core/model/frames.hpp"
#include "support/url.hpp"

namespace berth {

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
  /// Passes each frame of output to `take`. Fails if the stream ends before its last event.
  Result<> drain_output(const std::function<Result<>(const Frame&)>& take) const;
};

class NodeRelay {
 public:
  explicit NodeRelay(Controller& controller);

  /// Returns once the response's head has come, whatever its status.
  Result<NodeResponse> open(const Caller& caller, const NodeRequest& request);
  /// Answers the client with the node's response.
  Result<> pass_on(Exchange& exchange, const NodeRequest& request);

 private:
  Result<std::unique_ptr<Connection>> connect(const NodeRequest& request, const TunnelRequest& tunnel);

  Controller& controller_;
  std::map<std::string, std::unique_ptr<NodeDaemon>> lodgers_;
  WorkerPool lodger_threads_{1024};
};

}  // namespace berth
